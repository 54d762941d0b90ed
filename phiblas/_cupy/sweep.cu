// Evaluates a formula at each point, writes some of its values there, and sums one more.
//
// The arrays are the INPUTS, the WRITTEN ones, and last the sum if there is one. A thread takes
// WIDTH adjacent points at a time. Its block's threads share the kept and the summed axes, and
// each row of the grid takes a chunk of the summed ones.

struct Geometry {
    Group kept, summed;
    Index kept_threads, summed_threads, summed_fastest;
    Index chunks, chunk, chunk_stride;
    Index lane_strides[ARRAYS];
};

constexpr int SUM = INPUTS + WRITTEN;
constexpr int SUM_WIDTH = WIDTH_IS_SUMMED ? 1 : WIDTH;

// Adds up the totals of the threads that share a sum, pairwise, into the first one's.
inline void join_threads(const Geometry& g, Index place, Total (&totals)[KEPT_UNROLL][SUM_WIDTH]) {
    __shared__ Total passed[KEPT_UNROLL * SUM_WIDTH][MOST_THREADS];
    Index step = g.summed_fastest ? 1 : g.kept_threads;
    for (Index left = g.summed_threads; left > 1; left -= left / 2) {
        Index staying = left - left / 2;
        if (place >= staying && place < left)
#pragma unroll
            for (int i = 0; i < KEPT_UNROLL * SUM_WIDTH; i++)
                passed[i][threadIdx.x] = totals[i / SUM_WIDTH][i % SUM_WIDTH];
        __syncthreads();
        if (place + staying < left)
#pragma unroll
            for (int i = 0; i < KEPT_UNROLL * SUM_WIDTH; i++) {
                Total& total = totals[i / SUM_WIDTH][i % SUM_WIDTH];
                total = total + passed[i][threadIdx.x + staying * step];
            }
    }
}

extern "C" __global__ void __launch_bounds__(MOST_THREADS) run(Geometry g, Arguments given) {
    FIX_GEOMETRY
    Unsigned thread = threadIdx.x;
    Index kept_place = g.summed_fastest ? thread / g.summed_threads : thread % g.kept_threads;
    Index summed_place = g.summed_fastest ? thread % g.summed_threads : thread / g.kept_threads;
    Index first_kept = Index(blockIdx.x) * g.kept_threads * KEPT_UNROLL + kept_place;
    Index chunk = g.chunks > 1 ? blockIdx.y : 0;
    Index stop = g.chunks > 1 ? least((chunk + 1) * g.chunk, g.summed.count) : g.summed.count;

    // Past the end a thread reads the last point again, so that no branch delays its loads.
    Offsets kept[KEPT_UNROLL];
#pragma unroll
    for (int u = 0; u < KEPT_UNROLL; u++)
        kept[u] = locate(g.kept, least(first_kept + u * g.kept_threads, g.kept.count - 1));

    Total totals[KEPT_UNROLL][SUM_WIDTH] = {};
#pragma unroll 1
    for (Index first = chunk * g.chunk + summed_place; first < stop;
         first += SUMMED_UNROLL * g.summed_threads) {
        Offsets summed[SUMMED_UNROLL];
        Value inputs[KEPT_UNROLL][SUMMED_UNROLL][WIDTH][INPUTS + 1];
#pragma unroll
        for (int t = 0; t < SUMMED_UNROLL; t++) {
            summed[t] = locate(g.summed, least(first + t * g.summed_threads, stop - 1));
#pragma unroll
            for (int u = 0; u < KEPT_UNROLL; u++)
                for_each<0, INPUTS>([&](auto i) {
                    Index offset = kept[u].of[i] + summed[t].of[i];
                    auto pack = read<i, WIDTH>(given, offset, g.lane_strides[i]);
#pragma unroll
                    for (int lane = 0; lane < WIDTH; lane++)
                        inputs[u][t][lane][i] = as_value<i>(pack.lanes[lane]);
                });
        }

#pragma unroll
        for (int u = 0; u < KEPT_UNROLL; u++) {
            Value sums[SUM_WIDTH] = {};
#pragma unroll
            for (int t = 0; t < SUMMED_UNROLL; t++) {
                if (first + t * g.summed_threads >= stop) break;
                Value written[WRITTEN + 1][WIDTH];
#pragma unroll
                for (int lane = 0; lane < WIDTH; lane++)
                    evaluate(given, inputs[u][t][lane], written, lane, sums[lane % SUM_WIDTH]);
                if (first_kept + u * g.kept_threads < g.kept.count)
                    for_each<INPUTS, SUM>([&](auto i) {
                        Index offset = kept[u].of[i] + summed[t].of[i];
                        write<i, WIDTH>(given, offset, g.lane_strides[i], written[i - INPUTS]);
                    });
            }
#pragma unroll
            for (int lane = 0; lane < SUM_WIDTH; lane++)
                totals[u][lane] = totals[u][lane] + convert<Total>(sums[lane]);
        }
    }

    for_each<SUM, ARRAYS>([&](auto i) {
        if (g.summed_threads > 1) join_threads(g, summed_place, totals);
#pragma unroll
        for (int u = 0; u < KEPT_UNROLL; u++)
            if (summed_place == 0 && first_kept + u * g.kept_threads < g.kept.count)
                write<i, SUM_WIDTH>(
                    given, kept[u].of[i] + chunk * g.chunk_stride, g.lane_strides[i], totals[u]
                );
    });
}
