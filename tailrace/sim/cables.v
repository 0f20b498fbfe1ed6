// A device's ends of its cables, for simulation only. A bench calls its tasks, and network.py carries the words.
// A word on its way is a `FLIGHT` of cable.py: {its cycle at a port, that port, last, data}.

module cables$ends #(
    parameter PORTS = 0,
    parameter CHUNK = 1,  // the longest time window, in cycles
    parameter SOME_PORTS = PORTS ? PORTS : 1
) (
    input [256*SOME_PORTS-1:0] tx_data,
    input [SOME_PORTS-1:0] tx_valid, tx_last,
    input [3*SOME_PORTS-1:0] health,
    output reg [SOME_PORTS-1:0] tx_ready = 0, rx_valid = 0, rx_last = 0,
    output reg [256*SOME_PORTS-1:0] rx_data = 0
);
  localparam PLACES = PORTS ? PORTS * CHUNK : 1;

  reg [287:0] arrivals[0:PLACES-1];  // by port and cycle: {valid, last, data}
  reg [383:0] departures[0:PLACES-1];
  reg [63:0] departed = 0, rejected = 0, latest_rejection = 0, phase = 0;
  integer index, ignored;

  initial for (index = 0; index < PLACES; index = index + 1) arrivals[index] = 0;

  task observe(input [63:0] cycle);
    for (index = 0; index < PORTS; index = index + 1) begin
      if (tx_valid[index] && tx_ready[index]) begin
        departures[departed] = {cycle, index, 31'd0, tx_last[index], tx_data[256*index+:256]};
        departed = departed + 1;
      end
      if (health[3*index+1]) {rejected, latest_rejection} = {rejected + 64'd1, cycle};
    end
  endtask

  task answer(input integer pipe);
    begin
      for (index = 0; index < departed; index = index + 1) $fwrite(pipe, "%u", departures[index]);
      departed = 0;
    end
  endtask

  task hear(input integer pipe, input [63:0] count);
    reg [383:0] flight;
    repeat (count) begin
      ignored = $fread(flight, pipe);
      arrivals[flight[319:288]*CHUNK+flight[383:320]%CHUNK] = {1'b1, flight[256:0]};
    end
  endtask

  // `rate` is the words a cycle, times 2**32.
  task drive(input [63:0] cycle, input [63:0] rate, input [SOME_PORTS-1:0] stalls);
    reg [287:0] arrival;
    begin
      phase = phase[31:0] + rate;  // a cable takes a word when this carries
      for (index = 0; index < PORTS; index = index + 1) begin
        arrival = arrivals[index*CHUNK+cycle%CHUNK];
        tx_ready[index] <= phase[32] && !stalls[index];
        rx_valid[index] <= arrival[257];
        if (arrival[257]) begin
          {rx_last[index], rx_data[256*index+:256]} <= arrival[256:0];
          arrivals[index*CHUNK+cycle%CHUNK] = 0;
        end
      end
    end
  endtask
endmodule
