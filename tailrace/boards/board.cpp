// A board's clocks and one of its links, on standard input and output. The argument says which:
// "serial" is the line bit by bit, and "ethernet" is the cable byte by byte, with a frame in each message.
// The build defines CYCLES_A_BIT, MHZ and HAS_ETHERNET.

#include <poll.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "Vtop.h"

double sc_time_stamp() { return 0; }  // Verilator's runtime needs it to link; nothing here uses time.

namespace {

constexpr int RESET_CYCLES = 8;
constexpr int POLL_CYCLES = 80;
constexpr int POLLS_BEFORE_SLEEP = 10000;

// What the host has sent, if anything. A board that has long heard nothing sleeps until it does.
std::vector<uint8_t> receive() {
    static const pid_t parent = getppid();
    static int quiet;
    pollfd input{STDIN_FILENO, POLLIN, 0};
    if (poll(&input, 1, quiet < POLLS_BEFORE_SLEEP ? 0 : 1000) <= 0) {
        if (quiet < POLLS_BEFORE_SLEEP) ++quiet;
        else if (getppid() != parent) std::exit(0);
        return {};
    }
    quiet = 0;
    std::vector<uint8_t> bytes(4096);
    const ssize_t count = read(STDIN_FILENO, bytes.data(), bytes.size());
    if (count <= 0) std::exit(0);  // the host has gone
    bytes.resize(count);
    return bytes;
}

void send(const uint8_t* bytes, size_t count) {
    if (write(STDOUT_FILENO, bytes, count) < 0) std::exit(0);
}

void tick(Vtop& top) {
    for (int level = 0; level < 2; ++level) {
        top.aclk = level;
        top.eval_step();
    }
}

// Samples the board's output in the middle of each bit.
void listen(bool line) {
    static int cycle;
    static uint32_t frame;
    if (cycle == 0 && line) return;
    if (++cycle % CYCLES_A_BIT == CYCLES_A_BIT / 2) frame = frame >> 1 | line << 9;
    if (cycle < 9 * CYCLES_A_BIT + CYCLES_A_BIT / 2) return;
    cycle = 0;
    const uint8_t byte = frame >> 1;
    if (line) send(&byte, 1);
}

// Ten bits on the line, the least significant first.
void drive(Vtop& top, uint32_t frame) {
    for (; frame; frame >>= 1) {
        top.rx = frame & 1;
        for (int cycle = 0; cycle < CYCLES_A_BIT; ++cycle) {
            tick(top);
            listen(top.tx);
        }
    }
}

[[noreturn]] void serve_serial(Vtop& top) {
    for (;;) {
        const std::vector<uint8_t> bytes = receive();
        for (const uint8_t byte : bytes) drive(top, 0x200 | byte << 1);
        if (bytes.empty()) drive(top, 0x3ff);
    }
}

#if HAS_ETHERNET
constexpr double ETHERNET_MHZ = 125;

// One byte's time on the cable, with the edges of the design's clock that fall within it.
void tick_ethernet(Vtop& top) {
    static double phase;
    static std::vector<uint8_t> frame;
    top.eth_clk = top.aclk = 0;
    top.eval_step();
    phase += MHZ / ETHERNET_MHZ;
    top.eth_clk = 1;
    top.aclk = phase >= 1;
    phase -= top.aclk;
    top.eval_step();
    if (top.eth_tx_valid) {
        frame.push_back(top.eth_tx_data);
    } else if (!frame.empty()) {
        send(frame.data(), frame.size());
        frame.clear();
    }
}

[[noreturn]] void serve_ethernet(Vtop& top) {
    for (;;) {
        const std::vector<uint8_t> frame = receive();
        for (size_t k = 0; k < frame.size(); ++k) {
            top.eth_rx_valid = 1;
            top.eth_rx_data = frame[k];
            top.eth_rx_last = k + 1 == frame.size();
            tick_ethernet(top);
        }
        top.eth_rx_valid = top.eth_rx_last = 0;
        for (int cycle = 0; cycle < POLL_CYCLES; ++cycle) tick_ethernet(top);
    }
}
#endif

}  // namespace

int main(int, char** arguments) {
    VerilatedContext context;
    context.threads(1);
    Vtop top{&context};
    top.rx = top.rst = 1;
    for (int cycle = 0; cycle < RESET_CYCLES; ++cycle) tick(top);
    top.rst = 0;
#if HAS_ETHERNET
    if (std::string(arguments[1]) == "ethernet") serve_ethernet(top);
#endif
    serve_serial(top);
}
