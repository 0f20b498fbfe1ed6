// The directory of a store that may be far away, for simulation only. node.v calls its tasks, and served.py
// describes the protocol. Before it answers a read, the host puts the chunk into the store's bank, and at a
// write the host takes it from there. The device reaches both through AXI alone.

module store$directory #(
    parameter WORD_BYTES = 64,
    parameter ELEMENTS = 1,
    parameter QUIET = 128  // cycles without a move, after which the design only waits for a reply
) (
    input [63:0] araddr, awaddr,
    input [7:0] arlen, awlen,
    input [8*WORD_BYTES-1:0] wdata,
    input [WORD_BYTES-1:0] wstrb,
    input arvalid, rready, awvalid, wvalid, wlast, bready,
    output arready, awready, wready, rlast,
    output reg rvalid = 0, bvalid = 0,
    output reg [8*WORD_BYTES-1:0] rdata = 0,
    output [1:0] rresp, bresp,
    input [9:0] status
);
  localparam REPLIES = 1 << 16;  // of each kind: more than a port can ask for

  reg [63:0] read_due[0:REPLIES-1], reads_in = 0, reads_out = 0;
  reg [63:0] write_due[0:REPLIES-1], writes_in = 0, writes_out = 0;
  reg [79:0] descriptors[0:REPLIES-1];
  reg [63:0] active = 0, idle[0:3];  // cycles of elements, the latter by reason
`ifdef IN_PLACE  // bank 2 has the upper half of each of the store's words
  reg [16*WORD_BYTES-1:0] word;
`else
  reg [8*WORD_BYTES-1:0] word;
`endif
  reg [63:0] moved;
  integer index, ignored;

  initial for (index = 0; index < 4; index = index + 1) idle[index] = 0;

  assign {arready, rlast, rresp, bresp} = 6'b110000;
  assign {awready, wready} = {2{awvalid && wvalid}};
  wire is_moving = status[9] || arvalid || awvalid || rvalid || bvalid;

  task count(input [63:0] cycles);
    begin
      active = active + cycles * status[6:0];
      idle[status[8:7]] = idle[status[8:7]] + cycles * (ELEMENTS - status[6:0]);
    end
  endtask

  task observe(input integer pipe, input [63:0] cycle);
    reg [31:0] place;
    begin
      count(1);
      place = araddr / WORD_BYTES;
      if (arvalid) $fwrite(pipe, "%u%u", cycle, {64'd0, place});
      if (awready) begin
        $fwrite(pipe, "%u%u", cycle, {16'd1, wdata[79:0]});
        for (index = 0; index <= wdata[71:64]; index = index + 1) begin
          word = node$bench.bank_0.load(wdata[63:32] + index);
`ifdef IN_PLACE
          word[8*WORD_BYTES+:8*WORD_BYTES] = node$bench.bank_2.load(wdata[63:32] + index);
`endif
          $fwrite(pipe, "%u", word);
        end
      end
    end
  endtask

  // Leaves out the cycles in which nothing can happen.
  task skip(inout [63:0] cycle, input [63:0] latest_move, input [63:0] horizon);
    reg [63:0] next;
    begin
      next = horizon;
      if (reads_out != reads_in && read_due[reads_out%REPLIES] < next) next = read_due[reads_out%REPLIES];
      if (writes_out != writes_in && write_due[writes_out%REPLIES] < next) next = write_due[writes_out%REPLIES];
      if (cycle - latest_move > QUIET && next > cycle) begin
        count(next - cycle);
        cycle = next;
      end
    end
  endtask

  task answer(input integer pipe);
    begin
      moved = node$bench.bank_0.moved;
`ifdef IN_PLACE
      moved = moved + node$bench.bank_2.moved;
`endif
      $fwrite(pipe, "%u%u%u%u%u%u%u%u", ~64'd0, 96'd0, moved, active, idle[0], idle[1], idle[2], idle[3]);
    end
  endtask

  task hear(input integer pipe);
    reg [63:0] reads, writes, cycle;
    reg [79:0] descriptor;
    begin
      ignored = $fread(reads, pipe);
      ignored = $fread(writes, pipe);
      repeat (reads) begin
        ignored = $fread(cycle, pipe);
        ignored = $fread(descriptor, pipe);
        read_due[reads_in%REPLIES] = cycle;
        descriptors[reads_in%REPLIES] = descriptor;
        reads_in = reads_in + 1;
        for (index = descriptor[71:64]; index >= 0; index = index - 1) begin
          ignored = $fread(word, pipe);
          node$bench.bank_0.words[descriptor[63:32]+index] = word[0+:8*WORD_BYTES];
`ifdef IN_PLACE
          node$bench.bank_2.words[descriptor[63:32]+index] = word[8*WORD_BYTES+:8*WORD_BYTES];
`endif
        end
      end
      repeat (writes) begin
        ignored = $fread(cycle, pipe);
        write_due[writes_in%REPLIES] = cycle;
        writes_in = writes_in + 1;
      end
    end
  endtask

  // The port takes each reply at once.
  task drive(input [63:0] cycle);
    begin
      {rvalid, bvalid} <= 0;
      if (reads_out != reads_in && read_due[reads_out%REPLIES] <= cycle) begin
        rvalid <= 1;
        rdata <= descriptors[reads_out%REPLIES];
        reads_out = reads_out + 1;
      end
      if (writes_out != writes_in && write_due[writes_out%REPLIES] <= cycle) begin
        bvalid <= 1;
        writes_out = writes_out + 1;
      end
    end
  endtask
endmodule
