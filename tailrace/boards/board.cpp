// A board's clock and serial line, bit by bit, on standard input and output. The build defines CYCLES_A_BIT.

#include <poll.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

#include "Vtop.h"

double sc_time_stamp() { return 0; }  // Verilator's runtime needs it to link; nothing here uses time.

namespace {

// The next frame for the board, least significant bit first, or a stretch of idle line.
uint32_t next_frame() {
    static uint8_t buffer[4096];
    static ssize_t count, taken;
    if (taken == count) {
        pollfd input{STDIN_FILENO, POLLIN, 0};
        if (poll(&input, 1, 0) <= 0) return 0x3ff;
        taken = 0;
        count = read(STDIN_FILENO, buffer, sizeof buffer);
        if (count <= 0) std::exit(0);  // the host has gone
    }
    return 0x200 | buffer[taken++] << 1;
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
    if (line && write(STDOUT_FILENO, &byte, 1) != 1) std::exit(0);
}

void tick(Vtop& top) {
    for (int level = 0; level < 2; ++level) {
        top.clk = level;
        top.eval_step();
    }
}

}  // namespace

int main() {
    VerilatedContext context;
    context.threads(1);
    Vtop top{&context};
    top.rx = top.rst = 1;
    tick(top);
    top.rst = 0;
    for (;;) {
        for (uint32_t frame = next_frame(); frame; frame >>= 1) {
            top.rx = frame & 1;
            for (int cycle = 0; cycle < CYCLES_A_BIT; ++cycle) {
                tick(top);
                listen(top.tx);
            }
        }
    }
}
