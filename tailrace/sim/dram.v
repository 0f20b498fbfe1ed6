// One bank of the memory that `Dram` describes, behind AXI4. It is for simulation only.
// `stalls` holds back, for a cycle: a read address, a read word, a write address, a write word, a write's
// arrival in memory, and a response. `errors` makes SLVERR of a read word, and of a write response, that is
// put on the bus in this cycle. With `is_serial` it serves one burst at a time, from its address to its last
// word or its response, and takes a write first if it has the choice.

module dram$bank #(
    parameter WORD_BYTES = 64,
    parameter [63:0] WORDS = 1,
    parameter LATENCY = 64,
    parameter RATE = 65536  // words in 65,536 cycles
) (
    input clock,
    input [5:0] stalls,
    input [1:0] errors,
    input is_serial,
    input [63:0] araddr, awaddr,
    input [7:0] arlen, awlen,
    input [8*WORD_BYTES-1:0] wdata,
    input [WORD_BYTES-1:0] wstrb,
    input arvalid, rready, awvalid, wvalid, wlast, bready,
    output reg arready = 0, rvalid = 0, rlast = 0, awready = 0, wready = 0, bvalid = 0,
    output reg [8*WORD_BYTES-1:0] rdata = 0,
    output reg [1:0] rresp = 0, bresp = 0,
    output reg [63:0] moved = 0,  // words
    output reg [63:0] fault = 0  // one of those below in the top byte, above the address
);
  localparam [7:0] BEYOND_CAPACITY = 1, ACROSS_PAGE = 2, MISALIGNED = 3, WRONG_WLAST = 4, BEYOND_ICARUS = 5;
  localparam BITS = 8 * WORD_BYTES;
  localparam BURSTS = 1 << $clog2(LATENCY + 2);  // enough in flight for bursts of one word at full rate

`ifdef VERILATOR
  localparam [63:0] HELD = WORDS;
  reg [BITS-1:0] words[longint];
  function [BITS-1:0] load(input [63:0] index);
    load = words.exists(index) ? words[index] : 0;
  endfunction
`else
  localparam [63:0] HELD = WORDS < 1 << 20 ? WORDS : 1 << 20;
  reg [BITS-1:0] words[0:HELD-1];
  function [BITS-1:0] load(input [63:0] index);
    load = words[index] === {BITS{1'bx}} ? 0 : words[index];
  endfunction
`endif

  task check(input [63:0] address, input [7:0] length);
    if (address % WORD_BYTES != 0) fault <= {MISALIGNED, address[55:0]};
    else if (address / WORD_BYTES + length >= WORDS) fault <= {BEYOND_CAPACITY, address[55:0]};
    else if (address % 4096 + length * WORD_BYTES >= 4096) fault <= {ACROSS_PAGE, address[55:0]};
    else if (address / WORD_BYTES + length >= HELD) fault <= {BEYOND_ICARUS, address[55:0]};
  endtask

  // Three queues, each a ring with counts of what came in and went out.
  reg [63:0] read_index[0:BURSTS-1], read_final[0:BURSTS-1], read_due[0:BURSTS-1];
  reg [63:0] write_index[0:BURSTS-1], write_final[0:BURSTS-1];
  reg [63:0] late_index[0:BURSTS-1], late_due[0:BURSTS-1];
  reg [BITS-1:0] late_data[0:BURSTS-1];
  reg [WORD_BYTES:0] late_flags[0:BURSTS-1];  // wlast and wstrb
  reg [63:0] reads_in = 0, reads_out = 0, writes_in = 0, writes_out = 0, late_in = 0, late_out = 0;

  reg [63:0] cycle = 0, responses = 0;
  reg [19:0] debt = 0;  // words that have moved ahead of the rate, times 65,536
  reg [1:0] borrowed = 0;  // words that a host moves in this cycle, which it may not do while the bank is behind
  reg is_behind = 0;
  reg [$clog2(BURSTS)-1:0] head, tail;
  reg [BITS-1:0] merged;
  reg reads, writes, rests = 0, is_busy = 0;
  integer lane;

  always @(posedge clock) begin
    if (arvalid && arready) begin
      check(araddr, arlen);
      tail = reads_in;
      read_index[tail] = araddr / WORD_BYTES;
      read_final[tail] = araddr / WORD_BYTES + arlen;
      read_due[tail] = cycle + LATENCY - 1;
      reads_in = reads_in + 1;
    end
    if (awvalid && awready) begin
      check(awaddr, awlen);
      tail = writes_in;
      write_index[tail] = awaddr / WORD_BYTES;
      write_final[tail] = awaddr / WORD_BYTES + awlen;
      writes_in = writes_in + 1;
    end

    writes = wvalid && wready;
    if (writes) begin
      head = writes_out;
      tail = late_in;
      if (wlast != (write_index[head] == write_final[head]))
        fault <= {WRONG_WLAST, 56'd0} | write_index[head] * WORD_BYTES;
      late_index[tail] = write_index[head];
      late_due[tail] = cycle + LATENCY - 1;
      late_data[tail] = wdata;
      late_flags[tail] = {wlast, wstrb};
      late_in = late_in + 1;
      write_index[head] = write_index[head] + 1;
      writes_out = writes_out + wlast;
    end

    head = late_out;
    if (late_out != late_in && late_due[head] <= cycle && !stalls[4]) begin
      merged = late_data[head];
      if (!(&late_flags[head][WORD_BYTES-1:0])) begin
        merged = load(late_index[head]);
        for (lane = 0; lane < WORD_BYTES; lane = lane + 1)
          if (late_flags[head][lane]) merged[8*lane+:8] = late_data[head][8*lane+:8];
      end
      words[late_index[head]] = merged;
      responses = responses + late_flags[head][WORD_BYTES];
      late_out = late_out + 1;
    end
    if (!bvalid || bready) begin
      bvalid <= responses != 0 && !stalls[5];
      bresp <= {errors[1], 1'b0};
      if (responses != 0 && !stalls[5]) responses = responses - 1;
    end

    head = reads_out;
    reads = (!rvalid || rready) && reads_out != reads_in && read_due[head] <= cycle && !rests && !stalls[1];
    if (!rvalid || rready) rvalid <= reads;
    if (reads) begin
      rdata <= load(read_index[head]);
      rresp <= {errors[0], 1'b0};
      rlast <= read_index[head] == read_final[head];
      reads_out = reads_out + (read_index[head] == read_final[head]);
      read_index[head] = read_index[head] + 1;
    end

    // The bank rests while it is a word ahead. So no ready need follow an input of its own cycle.
    debt = debt + {reads && writes, reads != writes, 16'd0} + {borrowed, 16'd0};
    debt = debt > RATE ? debt - RATE : 0;
    rests = debt >= 65536;
    is_behind <= rests;
    cycle = cycle + 1;
    moved <= moved + reads + writes;
    arready <= reads_in - reads_out < BURSTS && !stalls[0];
    awready <= writes_in - writes_out < BURSTS && !stalls[2];
    if (is_serial) begin
      if (rvalid && rready && rlast || bvalid && bready) is_busy = 0;
      if (arvalid && arready || awvalid && awready) is_busy = 1;
      if (is_busy || !awvalid) awready <= 0;
      if (is_busy || awvalid) arready <= 0;
    end
    wready <= writes_in != writes_out && late_in - late_out < BURSTS && !rests && !stalls[3];
  end
endmodule
