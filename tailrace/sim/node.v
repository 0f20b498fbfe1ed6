// A device of a cluster, with its host's streams, its memory, and its ends of the cables or of a store.
// It serves both simulators. node.py describes the protocol, and defines the macros.
//
// At each rising edge it notes what moved in the cycle that ends, answers the host and hears its next request
// if the clock is to stop here, and then drives the next cycle.

module node$bench (
`ifdef VERILATOR
    input aclk
`endif
);
`ifndef VERILATOR
  reg aclk = 0;
  always #1 aclk = !aclk;
`endif
  localparam CHUNK = `CHUNK, IN_BITS = 8 * `IN_BYTES, OUT_BITS = 8 * `OUT_BYTES;
  localparam INPUT_BITS = IN_BITS < 64 ? 64 : IN_BITS;
  localparam BANKS = `BANKS, PORTS = `PORTS, SOME_BANKS = BANKS ? BANKS : 1, SOME_PORTS = PORTS ? PORTS : 1;
  localparam [63:0] REFUSED_WRITE = 64'd6 << 56, UNKNOWN_VALUE = 64'd7 << 56;

  reg aresetn = 0;
  reg [IN_BITS-1:0] s_tdata = 0;
  reg s_tvalid = 0, s_tlast = 0, m_tready = 0;
  wire [OUT_BITS-1:0] m_tdata;
  wire s_tready, m_tvalid, m_tlast;
  reg [31:0] awaddr = 0, wdata = 0;
  reg awvalid = 0, wvalid = 0;
  wire awready, wready, bvalid;
  wire [1:0] bresp;
  wire [32*`STATUS_WORDS-1:0] status;

  reg [63:0] cycle = 0;
  reg [5:0] bank_stalls[0:SOME_BANKS-1];
  wire [63:0] bank_moved[0:SOME_BANKS-1], bank_fault[0:SOME_BANKS-1];

  `INSTANCES

  integer requests, replies, index, ignored;
  reg [63:0] horizon = 0, due = 0, rate = 0, stall_chance = 0, random = 0;
  reg stops_when_done = 0;

  reg [INPUT_BITS+7:0] inputs[0:CHUNK-1];  // {is a write, last, data}
  reg [(OUT_BITS+31)/32*32-1:0] outputs[0:CHUNK-1];
  reg [63:0] inputs_in = 0, inputs_out = 0, output_count = 0;
  reg [63:0] first_input = ~64'd0, latest_output = 0, latest_move = 0, memory_words = 0;
  reg [63:0] fault = 0, faulty_bank = 0, total;
  reg offering = 0;

  function stalls(input unused);
    begin
      stalls = 0;
      if (stall_chance != 0) begin  // Marsaglia's xorshift
        random = random ^ random << 13;
        random = random ^ random >> 7;
        random = random ^ random << 17;
        stalls = random[63:32] < stall_chance;
      end
    end
  endfunction

  task observe;
    begin
      if (s_tvalid && s_tready || bvalid) begin
        if (s_tvalid && &first_input) first_input = cycle;
        if (bvalid && bresp != 0) fault = REFUSED_WRITE | awaddr;
        inputs_out = inputs_out + 1;
        offering = 0;
        latest_move = cycle;
      end
      if (m_tvalid && m_tready) begin
        outputs[output_count] = m_tdata;
        output_count = output_count + 1;
        due = due - 1;
        latest_output = cycle;
        latest_move = cycle;
      end

`ifdef STORE
      store.observe(replies, cycle);
      if (store.is_moving) latest_move = cycle;
`endif

      total = 0;
      for (index = 0; index < BANKS; index = index + 1) begin
        total = total + bank_moved[index];
        if (bank_fault[index] != 0) {fault, faulty_bank} = {bank_fault[index], 32'd0, index};
      end
      if (total != memory_words) latest_move = cycle;
      memory_words = total;

      cables.observe(cycle);
      if (cables.has_accepted) latest_move = cycle;
`ifndef VERILATOR
      if (^{s_tready, m_tvalid, m_tvalid && ^m_tdata, memory_words, PORTS && ^tx_valid} === 1'bx) begin
        {fault, output_count, memory_words} = {UNKNOWN_VALUE, 128'd0};
      end
`endif
    end
  endtask

  task answer;
    begin
`ifdef STORE
      store.answer(replies);
`endif
      $fwrite(replies, "%u%u%u%u%u", cycle, inputs_in - inputs_out, output_count, cables.departed, first_input);
      $fwrite(replies, "%u%u%u%u", latest_output, latest_move, memory_words, cables.rejected);
      $fwrite(replies, "%u%u%u%u", cables.latest_rejection, fault, faulty_bank, status);
      for (index = 0; index < output_count; index = index + 1) $fwrite(replies, "%u", outputs[index]);
      cables.answer(replies);
      $fflush(replies);
      output_count = 0;
    end
  endtask

  task hear;
    reg [63:0] is_busy, input_count, arrival_count;
    reg [319:0] request;
    reg [INPUT_BITS+7:0] record;
    begin
      if ($fread(request, requests) != 40) $finish;  // the host has gone
      else begin
        {horizon, is_busy, due, input_count, arrival_count} = request;
        stops_when_done = is_busy != 0;
        repeat (input_count) begin
          ignored = $fread(record, requests);
          inputs[inputs_in%CHUNK] = record;
          inputs_in = inputs_in + 1;
        end
        cables.hear(requests, arrival_count);
`ifdef STORE
        store.hear(requests);
`endif
      end
    end
  endtask

  task drive;
    reg [INPUT_BITS+7:0] record;
    reg [5:0] held;
    reg [SOME_PORTS-1:0] cable_stalls;
    reg waits;
    begin
      if (awready) awvalid <= 0;
      if (wready) wvalid <= 0;
      waits = stalls(0);
      if (!offering) begin
        offering = inputs_out != inputs_in && !waits;
        s_tvalid <= 0;
        if (offering) begin
          record = inputs[inputs_out%CHUNK];
          if (record[INPUT_BITS+1]) {awvalid, wvalid, wdata, awaddr} <= {2'b11, record[63:0]};
          else {s_tvalid, s_tlast, s_tdata} <= {1'b1, record[INPUT_BITS], record[IN_BITS-1:0]};
        end
      end
      waits = stalls(0);
      m_tready <= due != 0 && !waits;

      for (index = 0; index < BANKS; index = index + 1) begin
        held = 0;
        if (stall_chance != 0) repeat (6) held = {held[4:0], stalls(0)};
        bank_stalls[index] <= held;
      end

`ifdef STORE
      store.drive(cycle);
`endif

      for (index = 0; index < PORTS; index = index + 1) cable_stalls[index] = stalls(0);
      cables.drive(cycle, rate, cable_stalls);
    end
  endtask

  reg [8*64-1:0] path;
  reg [191:0] conditions;
  initial begin
    if ($value$plusargs("requests=%s", path)) requests = $fopen(path, "rb");
    if ($value$plusargs("replies=%s", path)) replies = $fopen(path, "wb");
    for (index = 0; index < SOME_BANKS; index = index + 1) bank_stalls[index] = 0;
    ignored = $fread(conditions, requests);
    {rate, stall_chance, random} = conditions;
  end

  always @(posedge aclk) begin
    aresetn <= 1;
    if (aresetn) begin
      observe;
      cycle = cycle + 1;
`ifdef STORE
      store.skip(cycle, latest_move, horizon);
`endif
    end
    if (cycle == horizon || fault != 0 || stops_when_done && due == 0 && inputs_out == inputs_in) begin
      if (aresetn) answer;
      hear;
    end
    drive;
  end
endmodule
