// The clock loop behind a Device under Verilator. pipes.py describes the protocol, which device.v also speaks.
// The build defines CHUNK, IN_BYTES, OUT_BYTES and, if the design has an AXI4-Lite port, ADDRESS_BITS.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "Vtop.h"

double sc_time_stamp() { return 0; }  // Verilator's runtime needs it to link; nothing here uses time.

namespace {

enum Command : uint64_t { WRITE, OFFER, RUN };
enum Stop : uint64_t { WHEN_DRAINED = 1 };
enum Status : uint64_t { DONE, STUCK, REFUSED };

struct Request {
    uint64_t command, count, stops, patience;
};
struct Reply {
    uint64_t status, count, waiting, first_input, latest_output;
};
template <size_t Bytes>
struct Record {
    uint8_t data[Bytes], last;
};

FILE *requests, *replies;
Record<IN_BYTES> inputs[CHUNK];
Record<OUT_BYTES> outputs[CHUNK];
uint64_t offered, accepted, cycle;
Reply reply;

void fetch(void* target, size_t size) {
    if (fread(target, 1, size, requests) != size) std::exit(0);  // the host has gone
}

// A cycle is two evaluations, the least that Verilator can see an edge in. Outputs are read between them.
void fall(Vtop& top) {
    top.aclk = 0;
    top.eval_step();
}

void rise(Vtop& top) {
    top.aclk = 1;
    top.eval_step();
    ++cycle;
}

#ifdef ADDRESS_BITS
Status write_one(Vtop& top, uint32_t address, uint32_t word, uint64_t patience) {
    top.s_axil_awaddr = address;
    top.s_axil_wdata = word;
    top.s_axil_wstrb = 0xf;
    top.s_axil_awvalid = top.s_axil_wvalid = top.s_axil_bready = 1;
    for (uint64_t idle = 0; idle < patience; ++idle) {
        fall(top);
        const bool took_address = top.s_axil_awready, took_word = top.s_axil_wready;
        const bool answered = top.s_axil_bvalid, refused = top.s_axil_bresp;
        rise(top);
        if (took_address) top.s_axil_awvalid = 0;
        if (took_word) top.s_axil_wvalid = 0;
        if (answered) return refused ? REFUSED : DONE;
    }
    return STUCK;
}

void write_all(Vtop& top, const Request& request) {
    top.s_axis_tvalid = top.m_axis_tready = 0;
    for (uint64_t index = 0; index < request.count; ++index) {
        uint32_t pair[2];
        fetch(pair, sizeof pair);
        if (reply.status == DONE) reply.status = write_one(top, pair[0], pair[1], request.patience);
        if (reply.status == DONE) ++reply.count;
    }
}
#else
void write_all(Vtop&, const Request&) { std::abort(); }
#endif

// Verilator keeps a port of any width as little-endian bytes, just as a record does.
void present(Vtop& top) {
    top.s_axis_tvalid = accepted < offered;
    if (!top.s_axis_tvalid) return;
    std::memcpy(static_cast<void*>(&top.s_axis_tdata), inputs[accepted].data, IN_BYTES);
    top.s_axis_tlast = inputs[accepted].last;
}

void run(Vtop& top, const Request& request) {
    top.m_axis_tready = 1;
    present(top);
    for (uint64_t idle = 0; idle < request.patience; ++idle) {
        fall(top);
        const bool took = top.s_axis_tvalid && top.s_axis_tready, gave = top.m_axis_tvalid;
        bool done = false;
        if (gave) {
            Record<OUT_BYTES>& output = outputs[reply.count++];
            std::memcpy(output.data, &top.m_axis_tdata, OUT_BYTES);
            output.last = top.m_axis_tlast;
            reply.latest_output = cycle;
            done = reply.count == request.count;
        }
        if (took && accepted == 0) reply.first_input = cycle;
        rise(top);
        if (took) {
            ++accepted;
            present(top);
            done |= accepted == offered && request.stops & WHEN_DRAINED;
        }
        if (done) return;
        if (took || gave) idle = -1;
    }
    reply.status = STUCK;
}

}  // namespace

int main(int, char** argv) {
    requests = std::fopen(std::strchr(argv[1], '=') + 1, "rb");
    replies = std::fopen(std::strchr(argv[2], '=') + 1, "wb");
    VerilatedContext context;
    context.threads(1);
    Vtop top{&context};
    top.aresetn = 0;
    fall(top);
    rise(top);
    top.aresetn = 1;

    for (;;) {
        Request request;
        fetch(&request, sizeof request);
        if (request.command == OFFER) {
            fetch(inputs, request.count * sizeof inputs[0]);
            offered = request.count;
            accepted = 0;
            continue;
        }
        reply.status = DONE;
        reply.count = 0;
        (request.command == RUN ? run : write_all)(top, request);
        reply.waiting = offered - accepted;
        std::fwrite(&reply, sizeof reply, 1, replies);
        if (request.command == RUN) std::fwrite(outputs, sizeof outputs[0], reply.count, replies);
        std::fflush(replies);
    }
}
