// A product of any strides and dtypes, by tiles that pass through shared memory.
//
// The arrays are a and b of each pair, then c. Each row of the grid takes a chunk of K. If c holds
// the chunks' totals, the sums move there every RUN terms, before they can drift or overflow.

struct Geometry {
    Group batch, m, n, k;
    Index chunk, chunk_stride;
};

constexpr int C = ARRAYS - 1, PAIRS = C / 2;
constexpr int ROW_THREADS = ROWS / THREAD_ROWS, COLUMN_THREADS = COLUMNS / THREAD_COLUMNS;
constexpr int THREADS = ROW_THREADS * COLUMN_THREADS;
constexpr int QUAD = 16 / sizeof(Value);

// DEPTH terms of one operand, for the SIDE rows or columns of a tile.
//
// A thread's OWN lines lie SIDE / OWN apart, so that neighbours write adjacent elements of c.
// Here they are kept side by side, to be read QUAD at a time.
template <int SIDE, int OWN> struct alignas(16) Panel {
    static constexpr int APART = SIDE / OWN, PIECE = OWN < QUAD ? OWN : QUAD;
    Value terms[DEPTH][SIDE + QUAD];

    void put(int term, int line, Value value) {
        int own = line / APART;
        terms[term][(own / PIECE * APART + line % APART) * PIECE + own % PIECE] = value;
    }

    void get(int term, int thread, Value* values) const {
#pragma unroll
        for (int piece = 0; piece < OWN / PIECE; piece++) {
            auto pack = *(const Pack<Value, PIECE>*)&terms[term][(piece * APART + thread) * PIECE];
#pragma unroll
            for (int i = 0; i < PIECE; i++) values[piece * PIECE + i] = pack.lanes[i];
        }
    }
};

// A thread's share of bringing array I to a panel. Neighbours read along K, or across it.
template <int I, int SIDE> struct Fetcher {
    static constexpr int COUNT = SIDE * DEPTH / THREADS;
    static constexpr bool ALONG = ALONG_K >> I & 1;
    Index lines[COUNT];
    Value held[COUNT];

    static int line(int i) { return ALONG ? (threadIdx.x + i * THREADS) / DEPTH : threadIdx.x % SIDE; }
    static int term(int i) { return ALONG ? threadIdx.x % DEPTH : threadIdx.x / SIDE + i * (THREADS / SIDE); }

    Fetcher(const Group& side, Index first, Index base) {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            lines[i] = base + locate(side, least(first + line(i), side.count - 1)).of[I];
    }

    void fetch(const Arguments& given, const Group& k, Index first, Index stop) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            held[i] = {};
            if (first + term(i) < stop) {
                Index offset = lines[i] + locate(k, first + term(i)).of[I];
                held[i] = as_value<I>(read<I, 1>(given, offset, 0).lanes[0]);
            }
        }
    }

    template <class Target> void put(Target& panel) const {
#pragma unroll
        for (int i = 0; i < COUNT; i++) panel.put(term(i), line(i), held[i]);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) run(Geometry g, Arguments given) {
    FIX_GEOMETRY
    __shared__ Panel<ROWS, THREAD_ROWS> left[2];
    __shared__ Panel<COLUMNS, THREAD_COLUMNS> right[2];
    Unsigned across = (g.n.count + COLUMNS - 1) / COLUMNS, down = (g.m.count + ROWS - 1) / ROWS;
    Index first_column = blockIdx.x % across * COLUMNS;
    Index first_row = blockIdx.x / across % down * ROWS;
    Offsets item = locate(g.batch, blockIdx.x / across / down);
    int row_thread = threadIdx.x / COLUMN_THREADS, column_thread = threadIdx.x % COLUMN_THREADS;
    Index start = blockIdx.y * g.chunk, end = least(start + g.chunk, g.k.count);

#pragma unroll 1
    for (Index from = start, stop; from < end; from = stop) {
        stop = RUN ? least(from + RUN, end) : end;
        Value sums[THREAD_ROWS][THREAD_COLUMNS] = {};
        for_each<0, PAIRS>([&](auto pair) {
            Fetcher<2 * pair, ROWS> a(g.m, first_row, item.of[2 * pair]);
            Fetcher<2 * pair + 1, COLUMNS> b(g.n, first_column, item.of[2 * pair + 1]);
            a.fetch(given, g.k, from, stop), b.fetch(given, g.k, from, stop);
            int side = 0;
#pragma unroll 1
            for (Index k = from; k < stop; k += DEPTH, side ^= 1) {
                a.put(left[side]), b.put(right[side]);
                __syncthreads();
                a.fetch(given, g.k, k + DEPTH, stop), b.fetch(given, g.k, k + DEPTH, stop);
#pragma unroll
                for (int term = 0; term < DEPTH; term++) {
                    Value rows[THREAD_ROWS], columns[THREAD_COLUMNS];
                    left[side].get(term, row_thread, rows);
                    right[side].get(term, column_thread, columns);
#pragma unroll
                    for (int i = 0; i < THREAD_ROWS; i++)
#pragma unroll
                        for (int j = 0; j < THREAD_COLUMNS; j++)
                            sums[i][j] = multiply_add(rows[i], columns[j], sums[i][j]);
                }
            }
            __syncthreads();
        });

#pragma unroll
        for (int i = 0; i < THREAD_ROWS; i++) {
            Index row = first_row + row_thread + i * ROW_THREADS;
            if (row >= g.m.count) break;
            Index line = item.of[C] + blockIdx.y * g.chunk_stride + locate(g.m, row).of[C];
#pragma unroll
            for (int j = 0; j < THREAD_COLUMNS; j++) {
                Index column = first_column + column_thread + j * COLUMN_THREADS;
                if (column >= g.n.count) break;
                Index offset = line + locate(g.n, column).of[C];
                Total total = convert<Total>(sums[i][j]);
                if (RUN && from > start)
                    total = total + convert<Total>(read<C, 1>(given, offset, 0).lanes[0]);
                write<C, 1>(given, offset, 0, &total);
            }
        }
    }
}
