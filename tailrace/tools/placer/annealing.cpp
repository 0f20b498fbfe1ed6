// The placer's inner loops: a first legal placement, and simulated annealing. annealing.py owns all arrays.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

namespace {

constexpr int SLICE = 4, LAYERS = 2, NONE = -1;
constexpr int DSP = 2;  // the first kind that lies in no slice

struct Point {
    float x, y;
};

// See sites.py.
struct Strait {
    float x, low, high;

    float distance(Point a, Point b) const {
        float straight = std::abs(a.x - b.x) + std::abs(a.y - b.y);
        if ((a.x < x) == (b.x < x)) return straight;
        return straight + 2 * std::max({low - std::max(a.y, b.y), std::min(a.y, b.y) - high, 0.f});
    }
};

// See packing.py. Guests lie in layer 1 of a site. Sets that are 0 agree with any.
struct Part {
    int32_t kind, layer, alignment, offset, size, control, write, is_full;
};

// One end of a connection between two parts.
struct Edge {
    int32_t other;
    float weight;
};

struct Placement {
    int32_t sites, parts, columns, rows;
    Point grid;
    Strait strait;
    const uint8_t *accepts;
    const Point *site_positions;
    const int32_t *nearest;  // by kind, column and row of the grid
    const Part *part;
    const int32_t *first_edge;
    const Edge *edges;
    int32_t (*occupant)[LAYERS];
    int32_t *site_of;
    Point *position;

    // The nearest site of that kind, moved to the given remainder.
    int near(int kind, Point point, int alignment, int remainder) const {
        int column = std::clamp(int(std::lround(point.x / grid.x)), 0, columns - 1);
        int row = std::clamp(int(std::lround(point.y / grid.y)), 0, rows - 1);
        int site = nearest[(kind * columns + column) * rows + row];
        return site - site % alignment + remainder % alignment;
    }

    // Of the four sites from `first` on.
    bool is_legal_slice(int first) const {
        int control = 0, write = 0;
        auto agrees = [](int &set, int own) { return !own || own == (set = set ? set : own); };
        for (int site = first; site < first + SLICE; site++)
            for (int number : occupant[site]) {
                if (number == NONE) continue;
                const Part &own = part[number];
                bool fits = accepts[site] >> own.kind & 1 && (site - own.offset) % own.alignment == 0;
                bool is_crowded = own.is_full && occupant[site][1] != NONE;
                if (!fits || is_crowded || !agrees(control, own.control) || !agrees(write, own.write))
                    return false;
            }
        return true;
    }

    bool is_legal(int first, int count) const {
        for (int site = first - first % SLICE; site < first + count; site += SLICE)
            if (!is_legal_slice(site)) return false;
        return true;
    }

    void record(int number, int site) {
        site_of[number] = site;
        position[number] = site_positions[site];
    }
};

// SplitMix64, so that a seed gives one placement with any standard library.
struct Random {
    uint64_t state;

    float uniform() {
        uint64_t z = state += 0x9e3779b97f4a7c15;
        z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
        z = (z ^ z >> 27) * 0x94d049bb133111eb;
        return (z >> 40) * 0x1p-24f;
    }

    Point around(Point centre, float reach) {
        return {centre.x + reach * (2 * uniform() - 1), centre.y + reach * (2 * uniform() - 1)};
    }
};

class Legalizer {
    // In ns: the first and last reach of a search, and the price of taking a slice for a control set.
    static constexpr float NEAR = 0.05f, FAR = 4, NEW_SET = 0.25f;
    static constexpr int SAMPLES = 24;
    Placement &p;
    Random random{1};

    // Of the macro that starts with that part, from that site on; or none if it cannot go there.
    std::optional<float> price(int number, int site, Point wanted) {
        const Part &own = p.part[number];
        if (site < 0 || site + own.size > p.sites) return {};
        for (int k = 0; k < own.size; k++)
            if (p.occupant[site + k][own.layer] != NONE) return {};
        bool is_new = own.control;
        for (int k = 0; k < SLICE; k++)
            for (int other : p.occupant[site - site % SLICE + k])
                is_new &= other == NONE || !p.part[other].control;
        for (int k = 0; k < own.size; k++) p.occupant[site + k][own.layer] = number + k;
        bool is_legal = p.is_legal(site, own.size);
        for (int k = 0; k < own.size; k++) p.occupant[site + k][own.layer] = NONE;
        if (!is_legal) return {};
        return p.strait.distance(p.site_positions[site + own.size / 2], wanted) + NEW_SET * is_new;
    }

  public:
    explicit Legalizer(Placement &placement) : p(placement) {}

    // Puts the macro that starts with that part near its position. Gives whether the chip has room for it.
    bool put(int number) {
        const Part &own = p.part[number];
        const Point wanted = p.position[number];
        int best = NONE;
        float lowest = INFINITY;
        auto consider = [&](int site) {
            if (auto cost = price(number, site, wanted); cost && *cost < lowest) lowest = *cost, best = site;
        };
        for (float reach = NEAR; reach < std::min(lowest, FAR); reach *= 1.3f)
            for (int k = 0; k < SAMPLES; k++) {
                int first = p.near(own.kind, random.around(wanted, reach), 1, 0) - own.size / 2;
                consider(first - first % own.alignment);
            }
        if (best == NONE)
            for (int site = 0; site < p.sites; site += own.alignment) consider(site);
        for (int k = 0; k < own.size && best != NONE; k++) {
            p.occupant[best + k][own.layer] = number + k;
            p.record(number + k, best + k);
        }
        return best != NONE;
    }
};

// Exchanges what lies in `count` sites from `a` on with what lies from `b` on, in these layers.
struct Swap {
    int a, b, count, first_layer, last_layer;
};

class Annealer {
    static constexpr float SHORTEST_MOVE = 0.03f, LONGEST_MOVE = 0.6f;  // ns
    static constexpr float SLICE_MOVES = 0.15f, DIRECTED_MOVES = 0.4f;  // shares of all
    static constexpr int MOST_GROWTH = 3;                               // of a swap, to take in whole macros
    Placement &p;
    Random random;
    float temperature;
    std::vector<int> moved;

    bool continues_macro(int site) const {
        int number = site >= 0 && site < p.sites ? p.occupant[site][0] : NONE;
        return number != NONE && p.part[number].offset;
    }

    // Anywhere near, or on the way to a neighbour.
    Point destination(int number) {
        Point point = p.position[number];
        float reach = SHORTEST_MOVE * std::pow(LONGEST_MOVE / SHORTEST_MOVE, random.uniform());
        int member = number + int(random.uniform() * p.part[number].size);
        int edges = p.first_edge[member + 1] - p.first_edge[member];
        if (edges && random.uniform() < DIRECTED_MOVES) {
            Point other = p.position[p.edges[p.first_edge[member] + int(random.uniform() * edges)].other];
            float share = random.uniform();
            point.x += share * (other.x - p.position[member].x);
            point.y += share * (other.y - p.position[member].y);
            reach /= 3;
        }
        return random.around(point, reach);
    }

    // Macros and whole slices take their guests along. No swap cuts a macro, or overlaps itself.
    std::optional<Swap> propose(int number) {
        const Part &own = p.part[number];
        int site = p.site_of[number], alignment = own.alignment;
        Swap swap{site, 0, own.size, own.layer, own.size > 1 || own.layer};
        if (own.size == 1 && own.kind < DSP && random.uniform() < SLICE_MOVES)
            swap = {site - site % SLICE, 0, alignment = SLICE, 0, 1};
        swap.b = p.near(own.kind, destination(number), alignment, swap.a);
        auto cuts = [&](int at) {
            return swap.first_layer == 0 && (continues_macro(swap.a + at) || continues_macro(swap.b + at));
        };
        const int most = std::min(MOST_GROWTH * swap.count, std::abs(swap.a - swap.b));
        while (swap.count <= most && cuts(0)) swap.a--, swap.b--, swap.count++;
        while (swap.count <= most && cuts(swap.count)) swap.count++;
        bool is_on_chip = std::min(swap.a, swap.b) >= 0 && std::max(swap.a, swap.b) + swap.count <= p.sites;
        if (swap.count > most || !is_on_chip) return {};
        return swap;
    }

    void exchange(const Swap &swap) {
        for (int k = 0; k < swap.count; k++)
            for (int layer = swap.first_layer; layer <= swap.last_layer; layer++)
                std::swap(p.occupant[swap.a + k][layer], p.occupant[swap.b + k][layer]);
    }

    void record(const Swap &swap) {
        for (int number : moved) {
            int site = p.site_of[number];
            bool is_of_a = site >= swap.a && site < swap.a + swap.count;
            p.record(number, site + (is_of_a ? swap.b - swap.a : swap.a - swap.b));
        }
    }

    // It is convex in a connection's length, so a register between two distant cells settles halfway.
    float cost() const {
        float total = 0;
        for (int number : moved)
            for (int k = p.first_edge[number]; k < p.first_edge[number + 1]; k++) {
                float length = p.strait.distance(p.position[number], p.position[p.edges[k].other]);
                total += p.edges[k].weight * length * (1 + length / 2);
            }
        return total;
    }

    bool is_accepted(const Swap &swap) {
        if (!p.is_legal(swap.b, swap.count) || !p.is_legal(swap.a, swap.count)) return false;
        moved.clear();
        for (int first : {swap.a, swap.b})
            for (int site = first; site < first + swap.count; site++)
                for (int layer = swap.first_layer; layer <= swap.last_layer; layer++)
                    if (p.occupant[site][layer] != NONE) moved.push_back(p.occupant[site][layer]);
        float before = cost();
        record(swap);
        if (cost() - before <= -temperature * std::log(random.uniform())) return true;
        record(swap);
        return false;
    }

  public:
    Annealer(Placement &placement, float temperature, uint64_t seed)
        : p(placement), random{seed}, temperature(temperature) {}

    // Tries a move for each macro, and more for a long one, in the order of their sites.
    void sweep() {
        for (int site = 0; site < p.sites; site++)
            for (int layer = 0; layer < LAYERS; layer++) {
                int number = p.occupant[site][layer];
                if (number == NONE || p.part[number].offset % (2 * SLICE)) continue;
                if (auto swap = propose(number - p.part[number].offset)) {
                    exchange(*swap);
                    if (!is_accepted(*swap)) exchange(*swap);
                }
            }
    }
};

}  // namespace

// Puts the macros that start with these parts, in this order. Gives whether all found room.
extern "C" int legalize(void *placement, const int32_t *firsts, int count) {
    Legalizer legalizer(*static_cast<Placement *>(placement));
    return std::all_of(firsts, firsts + count, [&](int first) { return legalizer.put(first); });
}

extern "C" void anneal(void *placement, float temperature, int sweeps, int seed) {
    Annealer annealer(*static_cast<Placement *>(placement), temperature, uint64_t(seed) << 40);
    while (sweeps--) annealer.sweep();
}
