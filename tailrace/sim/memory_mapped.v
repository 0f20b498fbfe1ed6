// A program's device with its banks, its ends of any cables, and its host. It serves both simulators.
// memory_mapped.py describes the protocol, and defines the macros.
//
// At each rising edge it notes what happened in the cycle that ends. If that ends the host's request, it
// answers and hears the next.

module mapped$bench (
`ifdef VERILATOR
    input aclk
`endif
);
`ifndef VERILATOR
  reg aclk = 0;
  always #1 aclk = !aclk;
`endif
  localparam LOAD = 0, DUMP = 1, WRITE = 2, READ = 3, RUN = 4, CONDITIONS = 5, DISTANCE = 6, COPY = 7, LINES = 8;
  localparam LINKS = 9;
  localparam [7:0] BEYOND_CAPACITY = 1, BEYOND_ICARUS = 5, UNKNOWN_VALUE = 7, FETCHED_EARLY = 8;
  localparam BITS = 8 * `WORD_BYTES * `BANKS, REGIONS = 1 << 16, PORTS = `PORTS;

  reg aresetn = 0, awvalid = 0, wvalid = 0, arvalid = 0;
  reg [31:0] awaddr = 0, araddr = 0, wdata = 0;
  wire awready, wready, bvalid, arready, rvalid;
  wire [1:0] bresp, errors;
  wire [31:0] rdata;

  reg [63:0] stall_chance = 0, random = 1, failing_read = ~64'd0, failing_write = ~64'd0;
  reg [64*`BANKS-1:0] bases = 0;
  reg [63:0] words_read = 0, responses = 0, fault = 0;
  reg [63:0] size = 0, used = 0;  // words of each bank, and those up to the last that was loaded or accessed
  reg [6*`BANKS-1:0] stalls = 0;
  reg is_serial = 0;
  wire [63:0] moved[0:2*`BANKS-1];
  reg [63:0] now = 0, seed = 0, read_latency = 0, write_latency = 0, jitter = 0;  // of a distant store

  `INSTANCES

  assign errors[0] = words_read + m_axi_0_rvalid == failing_read;
  assign errors[1] = responses + bank_0.bvalid == failing_write;

  integer requests, replies, ignored;
  reg [63:0] command = LOAD, first, second, index;
  reg [63:0] regions = 0, cycles = 0, lines_read = 0, lines_written = 0;
  reg [63:0] region_cycles[0:REGIONS-1], region_read[0:REGIONS-1], region_written[0:REGIONS-1];
  reg [63:0] elapsed = 0, rate = 0;  // cycles of RUN since the last LOAD, and the cables' words a cycle
  reg [63:0] skipped = 0;  // cycles of the run that were not simulated
  reg is_counting, is_over, is_polling = 0, is_done = 0;

  task check(input [63:0] start, input [7:0] length);
    begin
      index = start / `WORD_BYTES + length;
      if (index >= size) fault = {BEYOND_CAPACITY, start[55:0]};
      else if (index >= used) used = index + 1;
    end
  endtask

`ifdef CHUNK_WORDS
  localparam [63:0] TOUCHES = 64'd1 << 32;  // the first word of a reply that asks for a chunk
  localparam NOTED = 4096;
  reg [63:0] noted[0:NOTED-1];  // some of what the host knows to be touched, each plus one
  reg [63:0] fetched, missed, read_cycles, write_cycles, latest_move, due;

  // The host gives the banks a chunk when it is first touched, which stands for the store's own network.
  task touch(input [63:0] start, input is_write);
    reg [63:0] key, count;
    begin
      key = 2 * (start / (`WORD_BYTES * `CHUNK_WORDS)) + is_write;
      if (noted[key%NOTED] != key + 1 && fault == 0) begin
        noted[key%NOTED] = key + 1;
        $fwrite(replies, "%u%u%u", TOUCHES + is_write, key >> 1, 384'd0);
        $fflush(replies);
        count = 0;
        ignored = $fread(count, requests);
        store_records(count);
      end
    end
  endtask

  // Counts the pagers' work, and leaves out the cycles in which the device only waits for the store.
  task page;
    reg [63:0] idle;
    begin
      `TOUCH_CHUNKS
      due = ~64'd0;
      `FIND_DUE
      if (`IS_MOVING || top.run_quiet_cycles == 0) latest_move = now;
      idle = PORTS == 0 && store_status[1:0] != 0 && now - latest_move > `QUIET && due != ~64'd0 && due > now + 4
          ? due - now - 4 : 0;
      if (is_counting) begin
        fetched = fetched + m_axi_0_arvalid;
        missed = missed + store_status[2];
        if (store_status[1]) write_cycles = write_cycles + 1 + idle;
        else if (store_status[0]) read_cycles = read_cycles + 1 + idle;
        region_cycles[top.run_region] = region_cycles[top.run_region] + idle;
        skipped = skipped + idle;
      end
      now <= now + 1 + idle;
    end
  endtask
`endif

  // A host that copies during a run moves a word each way in a cycle. Words that it has yet to bring lie in the
  // banks inverted. It sums those that it fetches, and the sum must be the same after the run.
  reg [31:0] next_in = 0, end_in = 0, first_out = 0, next_out = 0, end_out = 0;  // counted over all banks
  reg [31:0] announced = 0;
  reg [8*`WORD_BYTES-1:0] checksum = 0;
  reg is_announcing = 0, is_fetching = 0;

  function [8*`WORD_BYTES-1:0] word_at(input [31:0] place);
    reg [63:0] index;
    reg [BITS-1:0] line;
    begin
      index = place / `BANKS;
      line = `LOADED_LINE;
      word_at = line >> 8 * `WORD_BYTES * (place % `BANKS);
    end
  endfunction

`ifdef LOADED_REGISTER
  task copy;
    reg [`BANKS-1:0] is_behind, brings, takes;
    begin
      is_behind = `ARE_BEHIND;
      brings = next_in < end_in ? ~is_behind & 1 << next_in % `BANKS : 0;
      takes = next_out < end_out && !is_done ? ~is_behind & 1 << next_out % `BANKS : 0;
      if (takes != 0) checksum = checksum + word_at(next_out);
      `COPY_WORDS
      if (is_announcing && bvalid) is_announcing = 0;
      if (!is_announcing && announced != next_in) begin
        {awvalid, wvalid, awaddr} <= {2'b11, `LOADED_REGISTER};
        wdata <= next_in * `WORD_BYTES;
        {is_announcing, announced} = {1'b1, next_in};
      end
      next_in = next_in + (brings != 0);
      next_out = next_out + (takes != 0);
    end
  endtask
`endif

  task observe;
    reg [15:0] region;
    begin
      `CHECK_BANKS
`ifndef VERILATOR
      if (^{m_axi_0_arvalid, m_axi_0_awvalid, m_axi_0_wvalid, m_axi_0_rready, top.run_region} === 1'bx)
        fault = {UNKNOWN_VALUE, 56'd0};
`endif
      words_read <= words_read + (m_axi_0_rvalid && m_axi_0_rready);
      responses <= responses + (bank_0.bvalid && bank_0.bready);

      is_counting = top.run_cycles == cycles + 1;
      if (is_counting) begin
        region = top.run_region;
        for (regions = regions; regions <= region; regions = regions + 1)
          {region_cycles[regions], region_read[regions], region_written[regions]} = 0;
        region_cycles[region] = region_cycles[region] + 1;
        region_read[region] = region_read[region] + (top.run_lines_read - lines_read);
        region_written[region] = region_written[region] + (top.run_lines_written - lines_written);
      end
      cycles = top.run_cycles;
      lines_read = top.run_lines_read;
      lines_written = top.run_lines_written;
`ifdef CHUNK_WORDS
      page;
`endif
    end
  endtask

  task load;
    reg [BITS+63:0] record;
    begin
`ifdef VERILATOR
      `EMPTY_BANKS
`else
      record = 0;
      for (index = 0; index < used; index = index + 1) begin
        record[BITS+:64] = index;
        `STORE_RECORD
      end
`endif
      size = first;
      {regions, used, elapsed, skipped, is_done} = 0;
      {next_in, end_in, announced, first_out, next_out, end_out, checksum, is_fetching} = 0;
`ifdef CHUNK_WORDS
      {fetched, missed, read_cycles, write_cycles, latest_move} = 0;
      for (index = 0; index < NOTED; index = index + 1) noted[index] = 0;
`endif
      store_records(second);
    end
  endtask

  task store_records(input [63:0] count);
    reg [BITS+63:0] record;
    begin
      repeat (count) begin
        ignored = $fread(record, requests);
        `STORE_RECORD
        if (record[BITS+:64] >= used) used = record[BITS+:64] + 1;
      end
      if (used > bank_0.HELD) fault = {BEYOND_ICARUS, 56'd0} | (used - 1) * `WORD_BYTES;
    end
  endtask

  task dump;
    begin
      for (index = first_out; index < next_out; index = index + 1) checksum = checksum - word_at(index);
      if (checksum != 0) fault = {FETCHED_EARLY, 56'd0};
      index = (next_out - first_out) * `WORD_BYTES;
      $fwrite(replies, "%u%u%u%u%u", `MOVED, regions, used, index, fault);
`ifdef CHUNK_WORDS
      $fwrite(replies, "%u%u%u%u%u", fetched, missed, `PAGED, read_cycles, write_cycles);
`endif
      for (index = 0; index < regions; index = index + 1)
        $fwrite(replies, "%u%u%u", region_cycles[index], region_read[index], region_written[index]);
      $fflush(replies);
    end
  endtask

  task send_lines;
    reg [BITS-1:0] word;
    integer part;
    begin
      for (index = first; index < second; index = index + 1) begin
        word = `LOADED_LINE;
        for (part = 0; part < `BANKS; part = part + 1) $fwrite(replies, "%u", word[8*`WORD_BYTES*part+:8*`WORD_BYTES]);
      end
      $fflush(replies);
    end
  endtask

  task answer;
    reg [63:0] word, status, region, quiet;
    begin
      word = command == RUN ? is_done : bvalid ? bresp : rdata;
      status = is_done ? bank_0.load(0) & 32'hffffffff : 0;
      region = top.run_region;
      quiet = top.run_quiet_cycles;
      $fwrite(replies, "%u%u%u%u%u", word, fault, cycles + skipped, status, region);
      $fwrite(replies, "%u%u%u", quiet, cables.rejected, cables.departed);
      cables.answer(replies);
      $fflush(replies);
    end
  endtask

  // Serves requests up to one that takes time.
  task hear;
    reg [191:0] request;
    reg [127:0] distance;
    reg [255+64*`BANKS:0] conditions;
    begin
      command = LOAD;
      while (command != WRITE && command != READ && command != RUN) begin
        if ($fread(request, requests) != 24) begin  // the host has gone
          request = {64'd0 | RUN, 128'd0};
          $finish;
        end
        {command, first, second} = request;
        case (command)
          LOAD: load;
          DUMP: dump;
          LINES: send_lines;
          LINKS: begin
            $fwrite(replies, "%u%u", cables.latest_rejection, flags);
            $fflush(replies);
          end
          COPY: {next_in, end_in, announced, first_out, next_out, end_out} = {first, first[63:32], {3{second[31:0]}}};
          WRITE: {awvalid, wvalid, awaddr, wdata} <= {2'b11, first[31:0], second[31:0]};
          READ: {arvalid, araddr} <= {1'b1, first[31:0]};
          RUN: cables.hear(requests, first);
          DISTANCE: begin
            ignored = $fread(distance, requests);
            {read_latency, write_latency, jitter, seed} = {first, second, distance};
          end
          CONDITIONS: begin
            ignored = $fread(conditions, requests);
            {stall_chance, random, failing_read, failing_write, bases} = conditions;
            {is_serial, rate} = {first[0], second};
            words_read <= 0;
            responses <= 0;
          end
        endcase
      end
    end
  endtask

  task drive;
    reg [6*`BANKS+PORTS:0] held;
    begin
      held = 0;
      if (stall_chance != 0)
        repeat (6 * `BANKS + PORTS) begin  // Marsaglia's xorshift
          random = random ^ random << 13;
          random = random ^ random >> 7;
          random = random ^ random << 17;
          held = {held[6*`BANKS+PORTS-1:0], random[63:32] < stall_chance};
        end
      stalls <= held[6*`BANKS-1:0];
      if (command == RUN) begin
        cables.drive(elapsed, rate, held >> 6 * `BANKS);
        if (!is_polling && !is_done) {arvalid, araddr} <= {1'b1, is_fetching ? `STORED_REGISTER : 32'd0};
        is_polling = !is_done;
      end
    end
  endtask

  reg [8*64-1:0] path;
  initial begin
    if ($value$plusargs("requests=%s", path)) requests = $fopen(path, "rb");
    if ($value$plusargs("replies=%s", path)) replies = $fopen(path, "wb");
  end

  always @(posedge aclk) begin
    aresetn <= 1;
    if (!aresetn) hear;
    else begin
      observe;
      if (awready) awvalid <= 0;
      if (wready) wvalid <= 0;
      if (arready) arvalid <= 0;
      if (is_polling && rvalid) begin  // a host that fetches reads `stored` and the done bit in turn
        if (!is_fetching) is_done = rdata[1];
        else if (rdata / `WORD_BYTES > end_out) end_out = rdata / `WORD_BYTES;
        {is_polling, is_fetching} = {1'b0, !is_fetching && first_out != 0};
      end
      if (command == RUN) begin
`ifdef LOADED_REGISTER
        copy;
`endif
        cables.observe(elapsed);
        elapsed = elapsed + 1;
        is_over = elapsed >= second || fault != 0 || is_done && PORTS == 0;
      end else is_over = command == READ ? rvalid : bvalid;
      if (is_over) begin
        answer;
        hear;
      end
      drive;
    end
  end
endmodule
