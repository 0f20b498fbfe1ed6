// The way to a distant bank of the store, for simulation only. It holds back each read's address and each
// write's response by a latency with a jitter, and keeps their order. `due` is the next cycle in which it
// will let one through, and `is_moving` says that one is entering or has come through.

module store$distance (
    input clock,
    input [63:0] now, seed, read_latency, write_latency, jitter,  // the last in 65,536ths, either way
    input [63:0] araddr,
    input [7:0] arlen,
    input [1:0] far_bresp,
    input arvalid, far_arready, far_bvalid, bready,
    output reg [63:0] far_araddr = 0, due = ~64'd0,
    output reg [7:0] far_arlen = 0,
    output reg [1:0] bresp = 0,
    output reg far_arvalid = 0, bvalid = 0,
    output arready, far_bready, is_moving
);
  localparam HELD = 1 << 17;  // of each kind: more than a pager asks for, or than it writes in a latency

  reg [135:0] reads[0:HELD-1];
  reg [65:0] writes[0:HELD-1];
  reg [63:0] reads_in = 0, reads_out = 0, writes_in = 0, writes_out = 0, read_due, write_due;

  assign {arready, far_bready} = 2'b11;
  assign is_moving = arvalid || far_arvalid || bvalid || far_bvalid;

  // The cycle of a transfer's arrival, with a draw from its number by Steele et al.'s SplitMix64.
  function [63:0] arrival(input [63:0] latency, input [63:0] number);
    reg [63:0] z;
    begin
      z = seed + number * 64'h9e3779b97f4a7c15;
      z = (z ^ z >> 30) * 64'hbf58476d1ce4e5b9;
      z = (z ^ z >> 27) * 64'h94d049bb133111eb;
      arrival = now + (latency * (65536 - jitter + (2 * jitter * z[63:48] >> 16)) >> 16);
    end
  endfunction

  always @(posedge clock) begin
    if (arvalid) begin
      reads[reads_in%HELD] = {araddr, arlen, arrival(read_latency, 2 * reads_in)};
      reads_in = reads_in + 1;
    end
    if (far_bvalid) begin
      writes[writes_in%HELD] = {far_bresp, arrival(write_latency, 2 * writes_in + 1)};
      writes_in = writes_in + 1;
    end
    read_due = reads_out == reads_in ? ~64'd0 : reads[reads_out%HELD][63:0];
    write_due = writes_out == writes_in ? ~64'd0 : writes[writes_out%HELD][63:0];
    due <= read_due < write_due ? read_due : write_due;
    if (!far_arvalid || far_arready) begin
      far_arvalid <= read_due <= now;
      if (read_due <= now) begin
        {far_araddr, far_arlen} <= reads[reads_out%HELD][135:64];
        reads_out = reads_out + 1;
      end
    end
    if (!bvalid || bready) begin
      bvalid <= write_due <= now;
      if (write_due <= now) begin
        bresp <= writes[writes_out%HELD][65:64];
        writes_out = writes_out + 1;
      end
    end
  end
endmodule
