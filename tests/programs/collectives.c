/* Every collective against a naive model: collectives SEED ROUNDS LARGEST_COUNT.
   Each round draws a communicator, a form, counts, a root, layouts and an operation. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t word;
enum { MOST = 256, BLOCKING = 0, IMMEDIATE, PERSISTENT };
static const word UNTOUCHED = 0xeeeeeeeeeeeeeeee;

static MPI_Comm comm;
static MPI_Datatype spaced;
static MPI_Op compose_op, op;
static int me, size, peers, is_inter, side, form, count, root, in_place;
static long turn;
static const char *name;
static word state;

static word mix(word x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9, x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}
/* The same on all ranks. */
static int draw(int below) { return mix(state += 0x9e3779b97f4a7c15) % below; }
/* What rank `from` of group `of` has for rank `to`. */
static word value(int of, int from, int to, long at) {
    return (turn * 2 + of) * 0x9e3779b97f4a7c15 + (from * MOST + to) * 0xbf58476d1ce4e5b9 + at * 0x94d049bb133111eb;
}
/* How many words go from one rank to another in the v and w forms. It is symmetric, and sometimes zero. */
static int varied(int one, int other) { return (long)count * (mix(turn + one + other + one * other) % 4) / 3; }

/* Words stand for the maps x -> high * x + low, whose composition does not commute. */
static word compose(word left, word right) {
    uint32_t scale = left >> 32 | 1;
    return (word)(scale * (uint32_t)(right >> 32 | 1)) << 32 | (uint32_t)(scale * (uint32_t)right + left);
}
static void compose_all(void *in, void *inout, int *len, MPI_Datatype *type) {
    long step = *type == spaced ? 2 : 1;
    for (long at = 0; at < *len * step; at += step) ((word *)inout)[at] = compose(((word *)in)[at], ((word *)inout)[at]);
}
static word reduced(int of, int ranks, long at) {
    word total = value(of, 0, 0, at);
    for (int from = 1; from < ranks; from++)
        total = op == MPI_SUM ? total + value(of, from, 0, at) : compose(total, value(of, from, 0, at));
    return total;
}

/* Blocks of words, with a twin that holds what should be there afterwards, gaps and guards included. */
typedef struct {
    word *data, *model;
    MPI_Datatype type, types[MOST];
    int step, counts[MOST], places[MOST], bytes[MOST];
    long len;
    int is_allocated;
} Area;
static Area out, in;

static int own_choice(int salt) { return mix(turn * 1000 + me * 4 + salt) % 4 == 0; }

/* Every other turn, most ranks' memory is the library's. */
static void renew(Area *area, size_t bytes) {
    if (area->is_allocated) MPI_Free_mem(area->data);
    else free(area->data);
    area->is_allocated = mix(turn) % 2 && !(own_choice(2) && own_choice(3));
    if (area->is_allocated) MPI_Alloc_mem(bytes, MPI_INFO_NULL, &area->data);
    else area->data = malloc(bytes);
}

/* With `partner` at least zero the blocks vary in length, and lie backwards with gaps between them. */
static void lay(Area *area, int blocks, int partner, int is_spaced) {
    long end = 0;
    area->step = is_spaced ? 2 : 1, area->type = is_spaced ? spaced : MPI_UINT64_T;
    for (int nth = 0; nth < blocks; nth++) {
        int at = partner < 0 ? nth : blocks - 1 - nth;
        area->counts[at] = partner < 0 ? count : varied(partner, at), area->types[at] = area->type;
        area->places[at] = end, area->bytes[at] = end * area->step * sizeof(word);
        end += area->counts[at] + (partner >= 0);
    }
    area->len = end * area->step + 8;
    renew(area, 2 * area->len * sizeof(word)), area->model = area->data + area->len;
    memset(area->data, (char)UNTOUCHED, 2 * area->len * sizeof(word));
}
#define EACH(area, block) for (long i = 0, k = area.places[block] * area.step; i < area.counts[block]; i++, k += area.step)
#define GIVE(area, block, what) EACH(area, block) area.data[k] = area.model[k] = what
#define EXPECT(area, block, what) EACH(area, block) area.model[k] = what
#define ALL(block) for (int block = 0; block < peers; block++)

static void verify(const Area *area) {
    for (long at = 0; at < area->len; at++)
        if (area->data[at] != area->model[at]) {
            fprintf(stderr, "%s is wrong at rank %d of %d, word %ld of %s: turn %ld, form %d, count %d, root %d, "
                "in place %d, inter %d\n", name, me, size, at, area == &in ? "in" : "out", turn, form, count, root,
                in_place, is_inter);
            MPI_Abort(MPI_COMM_WORLD, 3);
        }
}
static void finish(MPI_Request *request) {
    if (form == PERSISTENT) MPI_Start(request);
    /* A later collective must be able to pass one that is under way. */
    if (form != BLOCKING && turn % 2) MPI_Barrier(comm);
    MPI_Wait(request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT) MPI_Request_free(request);
    verify(&in), verify(&out);
}
#define RUN(Blocking, Immediate, ...) do { \
    MPI_Request request = MPI_REQUEST_NULL; \
    name = #Blocking; \
    if (form == BLOCKING) MPI_##Blocking(__VA_ARGS__, comm); \
    else if (form == IMMEDIATE) MPI_##Immediate(__VA_ARGS__, comm, &request); \
    else MPI_##Blocking##_init(__VA_ARGS__, comm, MPI_INFO_NULL, &request); \
    finish(&request); \
} while (0)

/* On an intercommunicator the root is in group 0. */
static int is_root(void) { return me == root && side == 0; }
static int is_member(void) { return !is_inter || side == 1; }
static int root_argument(void) { return is_member() ? root : is_root() ? MPI_ROOT : MPI_PROC_NULL; }
static int far(void) { return side ^ is_inter; }
static void *sent(int stays) { return stays ? MPI_IN_PLACE : out.data; }

static void bcast(int unused) {
    lay(&in, 1, -1, own_choice(0)), lay(&out, 0, -1, 0);
    if (is_root()) GIVE(in, 0, value(0, root, 0, i));
    if (is_member()) EXPECT(in, 0, value(0, root, 0, i));
    RUN(Bcast, Ibcast, in.data, count, in.type, root_argument());
}
static void gather(int v) {
    int stays = in_place && is_root();
    lay(&in, peers, v ? root : -1, own_choice(0)), lay(&out, 1, -1, own_choice(1));
    if (v) out.counts[0] = varied(root, me);
    GIVE(out, 0, value(side, me, 0, i));
    if (stays) GIVE(in, me, value(side, me, 0, i));
    if (is_root()) ALL(from) EXPECT(in, from, value(far(), from, 0, i));
    MPI_Datatype type = is_root() ? in.type : MPI_DATATYPE_NULL;
    if (v) RUN(Gatherv, Igatherv, sent(stays), out.counts[0], out.type, in.data, in.counts, in.places, type, root_argument());
    else RUN(Gather, Igather, sent(stays), stays ? -1 : count, out.type, in.data, count, type, root_argument());
}
static void scatter(int v) {
    int stays = in_place && is_root();
    lay(&out, peers, v ? root : -1, own_choice(0)), lay(&in, 1, -1, own_choice(1));
    if (v) in.counts[0] = varied(root, me);
    if (is_root()) ALL(to) GIVE(out, to, value(0, root, to, i));
    if (is_member() && !stays) EXPECT(in, 0, value(0, root, me, i));
    void *into = stays ? MPI_IN_PLACE : in.data;
    if (v) RUN(Scatterv, Iscatterv, out.data, out.counts, out.places, out.type, into, in.counts[0], in.type, root_argument());
    else RUN(Scatter, Iscatter, out.data, count, out.type, into, count, in.type, root_argument());
}
static void allgather(int v) {
    lay(&in, peers, v ? 0 : -1, own_choice(0)), lay(&out, 1, -1, own_choice(1));
    if (v) out.counts[0] = varied(0, me);
    GIVE(out, 0, value(side, me, 0, i));
    if (in_place) GIVE(in, me, value(side, me, 0, i));
    ALL(from) EXPECT(in, from, value(far(), from, 0, i));
    if (v) RUN(Allgatherv, Iallgatherv, sent(in_place), out.counts[0], out.type, in.data, in.counts, in.places, in.type);
    else RUN(Allgather, Iallgather, sent(in_place), count, out.type, in.data, count, in.type);
}
static void alltoall(int v) {
    lay(&in, peers, v ? me : -1, own_choice(0)), lay(&out, peers, v ? me : -1, own_choice(1));
    ALL(to) GIVE(out, to, value(side, me, to, i));
    if (in_place) ALL(to) GIVE(in, to, value(side, me, to, i));
    ALL(from) EXPECT(in, from, value(far(), from, me, i));
    void *from = sent(in_place);
    if (v == 0) RUN(Alltoall, Ialltoall, from, count, out.type, in.data, count, in.type);
    if (v == 1) RUN(Alltoallv, Ialltoallv, from, out.counts, out.places, out.type, in.data, in.counts, in.places, in.type);
    if (v == 2) RUN(Alltoallw, Ialltoallw, from, out.counts, out.bytes, out.types, in.data, in.counts, in.bytes, in.types);
}
static void operands(int stays) {
    int is_spaced = op != MPI_SUM && turn % 3 == 0;
    lay(&in, 1, -1, is_spaced), lay(&out, 1, -1, is_spaced);
    GIVE(out, 0, value(side, me, 0, i));
    if (stays) GIVE(in, 0, value(side, me, 0, i));
}
static void reduce(int unused) {
    operands(in_place && is_root());
    if (is_root()) EXPECT(in, 0, reduced(far(), peers, i));
    RUN(Reduce, Ireduce, sent(in_place && is_root()), is_root() ? in.data : NULL, count, in.type, op, root_argument());
}
static void allreduce(int unused) {
    operands(in_place);
    EXPECT(in, 0, reduced(far(), peers, i));
    RUN(Allreduce, Iallreduce, sent(in_place), in.data, count, in.type, op);
}
static void reduce_scatter(int v) {
    int shares[MOST], each = count * (is_inter ? peers : 1), first = 0;
    long total = 0;
    for (int rank = 0; rank < size; rank++) {
        if (rank == me) first = total;
        total += shares[rank] = v && !is_inter ? varied(0, rank) : each;
    }
    count = total, operands(in_place), in.counts[0] = shares[me];
    EXPECT(in, 0, reduced(far(), peers, first + i));
    if (v) RUN(Reduce_scatter, Ireduce_scatter, sent(in_place), in.data, shares, in.type, op);
    else RUN(Reduce_scatter_block, Ireduce_scatter_block, sent(in_place), in.data, each, in.type, op);
}
static void scan(int is_exclusive) {
    if (is_inter) return;
    operands(in_place);
    if (me >= is_exclusive) EXPECT(in, 0, reduced(0, me + 1 - is_exclusive, i));
    if (is_exclusive) RUN(Exscan, Iexscan, sent(in_place), in.data, count, in.type, op);
    else RUN(Scan, Iscan, sent(in_place), in.data, count, in.type, op);
}
/* On a grid that wraps one way, so that a neighbour may be missing, be there twice, or be this rank. */
static void neighbours(int v) {
    if (is_inter) return;
    int lens[2] = {0, 0}, near[4], is_gather = v < 2;
    MPI_Aint to[4], from[4];
    MPI_Comm flat = comm;
    MPI_Dims_create(size, 2, lens), MPI_Cart_create(flat, 2, lens, (int[]){turn % 2, !(turn % 2)}, 0, &comm);
    MPI_Cart_shift(comm, 0, 1, &near[0], &near[1]), MPI_Cart_shift(comm, 1, 1, &near[2], &near[3]);
    lay(&in, 4, -1, own_choice(0)), lay(&out, 4, -1, own_choice(1));
    for (int at = 0; at < 4; at++) {
        to[at] = out.bytes[at], from[at] = in.bytes[at];
        GIVE(out, at, value(0, me, at, i));
        if (near[at] != MPI_PROC_NULL) EXPECT(in, at, value(0, near[at], is_gather ? 0 : at ^ 1, i));
    }
    if (v == 0) RUN(Neighbor_allgather, Ineighbor_allgather, out.data, count, out.type, in.data, count, in.type);
    if (v == 1) RUN(Neighbor_allgatherv, Ineighbor_allgatherv, out.data, count, out.type, in.data, in.counts, in.places, in.type);
    if (v == 2) RUN(Neighbor_alltoall, Ineighbor_alltoall, out.data, count, out.type, in.data, count, in.type);
    if (v == 3) RUN(Neighbor_alltoallv, Ineighbor_alltoallv, out.data, out.counts, out.places, out.type, in.data, in.counts, in.places, in.type);
    if (v == 4) RUN(Neighbor_alltoallw, Ineighbor_alltoallw, out.data, out.counts, to, out.types, in.data, in.counts, from, in.types);
    MPI_Comm_free(&comm);
}

static const struct { void (*check)(int); int variants; } CHECKS[] = {
    {bcast, 1}, {gather, 2}, {scatter, 2}, {allgather, 2}, {alltoall, 3},
    {reduce, 1}, {allreduce, 1}, {reduce_scatter, 2}, {scan, 2}, {neighbours, 5},
};

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, ranks, rounds = atoi(argv[2]), largest = atoi(argv[3]);
    state = atoi(argv[1]);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Type_create_resized(MPI_UINT64_T, 0, 2 * sizeof(word), &spaced), MPI_Type_commit(&spaced);
    MPI_Op_create(compose_all, 0, &compose_op);

    MPI_Comm comms[4] = {MPI_COMM_WORLD};
    int few = (ranks + 2) / 3, group = rank >= few;
    MPI_Comm_split(MPI_COMM_WORLD, 0, mix(rank) % 100, &comms[1]);
    MPI_Comm_split(MPI_COMM_WORLD, group, 0, &comms[2]);
    if (ranks > 1) MPI_Intercomm_create(comms[2], 0, MPI_COMM_WORLD, group ? 0 : few, 0, &comms[3]);

    for (int round = 0; round < rounds; round++)
        for (size_t at = 0; at < sizeof CHECKS / sizeof *CHECKS; at++)
            for (int variant = 0; variant < CHECKS[at].variants; variant++) {
                turn++;
                comm = comms[draw(2) ? 0 : draw(ranks > 1 ? 4 : 3)];
                MPI_Comm_rank(comm, &me), MPI_Comm_size(comm, &size), MPI_Comm_test_inter(comm, &is_inter);
                int flip = draw(2);
                peers = is_inter ? ranks - size : size, side = is_inter ? group ^ flip : 0;
                form = draw(2) ? BLOCKING : draw(3), in_place = draw(3) == 0 && !is_inter;
                root = draw(side ? peers : size), op = draw(2) ? MPI_SUM : compose_op;
                count = draw(1 + (largest >> draw(32 - __builtin_clz(largest))));
                CHECKS[at].check(variant);
            }

    if (rank == 0) printf("%ld collectives agree with the model\n", turn);
    for (int at = 1; at < (ranks > 1 ? 4 : 3); at++) MPI_Comm_free(&comms[at]);
    MPI_Op_free(&compose_op), MPI_Type_free(&spaced);
    return MPI_Finalize();
}
