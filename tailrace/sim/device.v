// The clock loop behind a Device under Icarus. It follows device.cpp cycle for cycle, and also looks for X.
// The build defines TOP, CHUNK, IN_BYTES, OUT_BYTES and, if the design has an AXI4-Lite port, ADDRESS_BITS.

module device$bench;
  localparam WRITE = 0, OFFER = 1, RUN = 2;
  localparam WHEN_DRAINED = 1;
  localparam DONE = 0, STUCK = 1, REFUSED = 2, UNKNOWN = 3;

  reg aclk = 0, aresetn = 0;
  reg [8*`IN_BYTES-1:0] s_tdata = 0;
  reg s_tvalid = 0, s_tlast = 0, m_tready = 0;
  wire [8*`OUT_BYTES-1:0] m_tdata;
  wire s_tready, m_tvalid, m_tlast;
  reg [31:0] awaddr = 0, wdata = 0;
  reg awvalid = 0, wvalid = 0;
  wire awready, wready, bvalid;
  wire [1:0] bresp;

  `TOP top (
`ifdef ADDRESS_BITS
      .s_axil_awaddr(awaddr[`ADDRESS_BITS-1:0]), .s_axil_awprot(3'd0),
      .s_axil_awvalid(awvalid), .s_axil_awready(awready),
      .s_axil_wdata(wdata), .s_axil_wstrb(4'hf), .s_axil_wvalid(wvalid), .s_axil_wready(wready),
      .s_axil_bresp(bresp), .s_axil_bvalid(bvalid), .s_axil_bready(1'b1),
      .s_axil_araddr({`ADDRESS_BITS{1'b0}}), .s_axil_arprot(3'd0), .s_axil_arvalid(1'b0), .s_axil_rready(1'b0),
`endif
      .aclk(aclk), .aresetn(aresetn),
      .s_axis_tdata(s_tdata), .s_axis_tvalid(s_tvalid), .s_axis_tready(s_tready), .s_axis_tlast(s_tlast),
      .m_axis_tdata(m_tdata), .m_axis_tvalid(m_tvalid), .m_axis_tready(m_tready), .m_axis_tlast(m_tlast)
  );

  integer requests, replies;
  reg [8*`IN_BYTES:0] inputs[0:`CHUNK-1];  // {last, data}
  reg [8*`OUT_BYTES:0] outputs[0:`CHUNK-1];
  reg [63:0] command, count, stops, patience;
  reg [63:0] status, done_count, first_input = 0, latest_output = 0;
  reg [63:0] offered = 0, accepted = 0, cycle = 0;

  localparam WIDEST = 8 * (`IN_BYTES + `OUT_BYTES + 8);

  task fetch(output [WIDEST-1:0] value, input integer bytes);
    integer index, character;
    begin
      value = 0;
      for (index = 0; index < bytes; index = index + 1) begin
        character = $fgetc(requests);
        if (character < 0) $finish(0);  // the host has gone
        value[8*index+:8] = character;
      end
    end
  endtask

  task emit(input [WIDEST-1:0] value, input integer bytes);
    integer index;
    for (index = 0; index < bytes; index = index + 1) $fwrite(replies, "%c", value[8*index+:8]);
  endtask

  task fall;
    begin
      aclk = 0;
      #1;
    end
  endtask

  task rise;
    begin
      aclk = 1;
      #1 cycle = cycle + 1;
    end
  endtask

  task write_one;
    reg [63:0] idle;
    reg took_address, took_word;
    begin
      {awvalid, wvalid} = 2'b11;
      status = STUCK;
      for (idle = 0; idle < patience && status == STUCK; idle = idle + 1) begin
        fall;
        {took_address, took_word} = {awready, wready};
        if (bvalid) status = bresp === 0 ? DONE : REFUSED;
        rise;
        if (took_address) awvalid = 0;
        if (took_word) wvalid = 0;
      end
    end
  endtask

  task write_all;
    begin
      {s_tvalid, m_tready} = 0;
      repeat (count) begin
        fetch({wdata, awaddr}, 8);
        if (status == DONE) write_one;
        if (status == DONE) done_count = done_count + 1;
      end
    end
  endtask

  task present;
    begin
      s_tvalid = accepted < offered;
      if (s_tvalid) {s_tlast, s_tdata} = inputs[accepted];
    end
  endtask

  task run;
    reg [63:0] idle;
    reg took, gave;
    begin
      m_tready = 1;
      present;
      status = STUCK;
      idle = 0;
      while (idle < patience && status == STUCK) begin
        fall;
        {took, gave} = {s_tvalid && s_tready, m_tvalid};
        if (^{took, gave, gave && ^{m_tlast, m_tdata}} === 1'bx) begin
          status = UNKNOWN;
        end else begin
          if (gave) begin
            outputs[done_count] = {m_tlast, m_tdata};
            done_count = done_count + 1;
            latest_output = cycle;
            if (done_count == count) status = DONE;
          end
          if (took && accepted == 0) first_input = cycle;
          rise;
          if (took) begin
            accepted = accepted + 1;
            present;
            if (accepted == offered && stops & WHEN_DRAINED) status = DONE;
          end
          idle = took || gave ? 0 : idle + 1;
        end
      end
    end
  endtask

  reg [8*64-1:0] path;
  integer index;
  initial begin
    if ($value$plusargs("requests=%s", path)) requests = $fopen(path, "rb");
    if ($value$plusargs("replies=%s", path)) replies = $fopen(path, "wb");
    fall;
    rise;
    aresetn = 1;

    forever begin
      fetch(command, 8);
      fetch(count, 8);
      fetch(stops, 8);
      fetch(patience, 8);
      if (command == OFFER) begin
        for (index = 0; index < count; index = index + 1) fetch(inputs[index], `IN_BYTES + 1);
        offered = count;
        accepted = 0;
      end else begin
        status = DONE;
        done_count = 0;
        if (command == RUN) run;
        else write_all;
        emit(status, 8);
        emit(done_count, 8);
        emit(offered - accepted, 8);
        emit(first_input, 8);
        emit(latest_output, 8);
        if (command == RUN)
          for (index = 0; index < done_count; index = index + 1) emit(outputs[index], `OUT_BYTES + 1);
        $fflush(replies);
      end
    end
  end
endmodule
