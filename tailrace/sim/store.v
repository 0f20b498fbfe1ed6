// The store's end of a chunk port, for simulation only. node.v calls its tasks, and served.py describes the
// protocol. Chunks pass to and from bank 0 directly: that is the store's own port to the memory.

module store$port #(
    parameter WORD_BYTES = 64,
    parameter ELEMENTS = 1,
    parameter QUIET = 128  // cycles without a move, after which the design only waits for a reply
) (
    input [159:0] request,
    input request_valid,
    output reg [79:0] reply = 0,
    output reg reply_valid = 0,
    input [9:0] status
);
  localparam REPLIES = 1 << 18;  // more than a port can ask for

  reg [63:0] due[0:REPLIES-1], replies_in = 0, replies_out = 0;
  reg [79:0] queued[0:REPLIES-1];
  reg [63:0] active = 0, idle[0:3];  // cycles of elements, the latter by reason
  reg [8*WORD_BYTES-1:0] word;
  integer index, ignored;

  initial for (index = 0; index < 4; index = index + 1) idle[index] = 0;

  wire is_moving = status[9] || request_valid || reply_valid;

  task count(input [63:0] cycles);
    begin
      active = active + cycles * status[6:0];
      idle[status[8:7]] = idle[status[8:7]] + cycles * (ELEMENTS - status[6:0]);
    end
  endtask

  task observe(input integer pipe, input [63:0] cycle);
    begin
      count(1);
      if (request_valid) begin
        $fwrite(pipe, "%u%u", cycle, request);
        if (request[144])
          for (index = 0; index < request[135:128]; index = index + 1) begin
            word = node$bench.bank_0.load(request[127:96] / WORD_BYTES + index);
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
      if (replies_out != replies_in && due[replies_out%REPLIES] < next) next = due[replies_out%REPLIES];
      if (cycle - latest_move > QUIET && next > cycle) begin
        count(next - cycle);
        cycle = next;
      end
    end
  endtask

  task answer(input integer pipe);
    $fwrite(pipe, "%u%u%u%u%u%u%u", ~64'd0, 160'd0, active, idle[0], idle[1], idle[2], idle[3]);
  endtask

  task hear(input integer pipe);
    reg [63:0] count, cycle, first, words;
    reg [271:0] record;
    reg [79:0] answer;
    begin
      ignored = $fread(count, pipe);
      repeat (count) begin
        ignored = $fread(record, pipe);
        {cycle, first, words, answer} = record;
        due[replies_in%REPLIES] = cycle;
        queued[replies_in%REPLIES] = answer;
        replies_in = replies_in + 1;
        repeat (words) begin
          words = words - 1;
          ignored = $fread(word, pipe);
          node$bench.bank_0.words[first+words] = word;
        end
      end
    end
  endtask

  task drive(input [63:0] cycle);
    begin
      reply_valid <= 0;
      if (replies_out != replies_in && due[replies_out%REPLIES] <= cycle) begin
        {reply_valid, reply} <= {1'b1, queued[replies_out%REPLIES]};
        replies_out = replies_out + 1;
      end
    end
  endtask
endmodule
