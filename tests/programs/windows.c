/* One-sided communication. usage: windows CASE [FLAVOR [ROUNDS]] */
#include <pthread.h>

#include "check.h"

#define REFUSED(class, call) CHECK(class_of(call) == MPI_ERR_##class)

/* In longs. A part holds counters, a lane that all ranks add to, and a lane for each origin. */
enum { TICKETS, GUARDED, SWAPPED, SUMS, LANE = 40000, THREADS = 3 };

static int me, size, rounds = 1;
static MPI_Win win;
static long *part;
static MPI_Aint *bases;

static MPI_Aint at(int target, long index) { return bases[target] + index * sizeof(long); }
static long lane(int origin) { return SUMS + (1L + origin) * LANE; }
static long value(int origin, int round, long index) { return (origin * 1000L + round) << 20 | index; }
static int length(int round) { return (int[]){1, 7, 130, 3000, LANE / 2}[round % 5]; }

static void create(const char *flavor) {
    MPI_Aint bytes = lane(size) * sizeof(long), base = 0;
    if (!strcmp(flavor, "allocate")) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &part, &win);
    } else if (!strcmp(flavor, "shared")) {
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &part, &win);
    } else if (!strcmp(flavor, "dynamic")) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
        MPI_Win_attach(win, part = malloc(bytes), bytes);
        MPI_Get_address(part, &base);
    } else {
        /* In a mixed window, every other rank's memory can be mapped. None starts on a page. */
        int is_mapped = !strcmp(flavor, "alloc_mem") || (!strcmp(flavor, "mixed") && me % 2);
        is_mapped ? (void)MPI_Alloc_mem(bytes + 8, MPI_INFO_NULL, &part) : (void)(part = malloc(bytes + 8));
        MPI_Win_create(++part, bytes, 1, MPI_INFO_NULL, WORLD, &win);
    }
    memset(part, 0, bytes);
    MPI_Win_set_name(win, "grid");
    bases = malloc(size * sizeof *bases);
    MPI_Allgather(&base, 1, MPI_AINT, bases, 1, MPI_AINT, WORLD);
}

/* Puts to every rank, whole or one long at a time, and adds to its sums. Odd rounds leave gaps. */
static void scatter(int round, long *values, const long *ones) {
    int count = length(round), stride = 1 + round % 2;
    MPI_Datatype layout;
    MPI_Type_vector(count, 1, stride, MPI_LONG, &layout);
    MPI_Type_commit(&layout);
    for (long i = 0; i < count; i++) values[i] = value(me, round, i);
    for (int step = 0, target = me; step < size; step++, target = (target + 1) % size) {
        if (count <= 3000 && round % 3 == 0)
            for (long i = 0; i < count; i++)
                MPI_Put(values + i, 1, MPI_LONG, target, at(target, lane(me) + i * stride), 1, MPI_LONG, win);
        else
            MPI_Put(values, count, MPI_LONG, target, at(target, lane(me)), 1, layout, win);
        MPI_Accumulate(ones, count, MPI_LONG, target, at(target, SUMS), 1, layout, MPI_SUM, win);
    }
    MPI_Type_free(&layout);
}

static void check_lane(const long *found, int origin, int round) {
    for (long i = 0; i < length(round); i++) CHECK(found[i * (1 + round % 2)] == value(origin, round, i));
}

/* Each of the three counters of `target` gains one. */
static void count_on(int target) {
    long one = 1, seen, next, old;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
    MPI_Get(&seen, 1, MPI_LONG, target, at(target, GUARDED), 1, MPI_LONG, win);
    MPI_Win_flush_local(target, win);
    next = seen + 1;
    MPI_Put(&next, 1, MPI_LONG, target, at(target, GUARDED), 1, MPI_LONG, win);
    MPI_Win_unlock(target, win);

    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win);
    MPI_Fetch_and_op(&one, &seen, MPI_LONG, target, at(target, TICKETS), MPI_SUM, win);
    MPI_Fetch_and_op(NULL, &old, MPI_LONG, target, at(target, SWAPPED), MPI_NO_OP, win);
    MPI_Win_flush(target, win);
    do {
        seen = old, next = old + 1;
        MPI_Compare_and_swap(&next, &seen, &old, MPI_LONG, target, at(target, SWAPPED), win);
        MPI_Win_flush(target, win);
    } while (old != seen);
    MPI_Win_unlock(target, win);
}

static void traffic(void) {
    static long values[LANE], ones[LANE], back[LANE], sums[LANE];
    MPI_Group all;
    MPI_Request request;
    MPI_Win_get_group(win, &all);
    for (int i = 0; i < LANE; i++) ones[i] = 1;
    for (int round = 0; round < rounds; round++) {
        int next = (me + 1) % size, span = length(round) * (1 + round % 2);
        switch (round / 5 % 3) {
        case 0:
            MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
            scatter(round, values, ones);
            MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
            break;
        case 1:
            MPI_Win_post(all, 0, win);
            MPI_Win_start(all, 0, win);
            scatter(round, values, ones);
            MPI_Win_complete(win);
            for (int has_ended = 0; !has_ended;) MPI_Win_test(win, &has_ended);
            break;
        default:
            MPI_Win_lock_all(0, win);
            scatter(round, values, ones);
            MPI_Win_flush_all(win);
            MPI_Rget(back, span, MPI_LONG, next, at(next, lane(me)), span, MPI_LONG, win, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            check_lane(back, me, round);
            MPI_Win_unlock_all(win);
            MPI_Barrier(WORLD);
        }
        for (int origin = 0; origin < size; origin++) check_lane(part + lane(origin), origin, round);
        for (int i = 0; i < span; i += 1 + round % 2) sums[i] += size;
        CHECK(!memcmp(part + SUMS, sums, sizeof sums));
        MPI_Barrier(WORLD);
        for (int target = 0; target < size; target++) count_on(target);
        MPI_Barrier(WORLD);
    }
    for (int counter = 0; counter < SUMS; counter++) CHECK(part[counter] == (long)rounds * size);
}

static void *add(void *number) {
    static long lanes[THREADS][LANE / THREADS];
    long one = 1, old, *own = lanes[(long)number], start = lane(me) + (long)number * (LANE / THREADS);
    for (int round = 0; round < rounds; round++) {
        int target = round % size, count = round % 4 ? 1 : LANE / THREADS;
        MPI_Fetch_and_op(&one, &old, MPI_LONG, target, at(target, TICKETS), MPI_SUM, win);
        own[count - 1] = round;
        MPI_Put(own, count, MPI_LONG, target, at(target, start), count, MPI_LONG, win);
        MPI_Win_flush(target, win);
        own[count - 1] = -1;
        MPI_Get(own, count, MPI_LONG, target, at(target, start), count, MPI_LONG, win);
        MPI_Win_flush_local_all(win);
        CHECK(own[count - 1] == round);
    }
    return NULL;
}

static void threads(void) {
    pthread_t started[THREADS];
    MPI_Win_lock_all(0, win);
    for (long i = 0; i < THREADS; i++) pthread_create(&started[i], NULL, add, (void *)i);
    for (long i = 0; i < THREADS; i++) pthread_join(started[i], NULL);
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);
    CHECK(part[TICKETS] == THREADS * rounds);
}

/* Rank 0 polls its own memory until rank 1, which waits for a receive there first, has changed it. */
static void polling(void) {
    long seen = 0, one = 1;
    MPI_Request request;
    MPI_Win_lock_all(0, win);
    if (me == 0) {
        MPI_Irecv(&one, 1, MPI_LONG, 1, 0, WORLD, &request);
        while (!seen) {
            MPI_Fetch_and_op(NULL, &seen, MPI_LONG, 0, at(0, TICKETS), MPI_NO_OP, win);
            MPI_Win_flush(0, win);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (me == 1) {
        usleep(20000);
        MPI_Ssend(&one, 1, MPI_LONG, 0, 0, WORLD);
        MPI_Accumulate(&one, 1, MPI_LONG, 0, at(0, TICKETS), 1, MPI_LONG, MPI_REPLACE, win);
    }
    /* Each then polls for the other's put, with flushes that have nothing to wait for. */
    MPI_Put(&one, 1, MPI_LONG, 1 - me, at(1 - me, GUARDED), 1, MPI_LONG, win);
    while (!*(volatile long *)&part[GUARDED]) MPI_Win_flush_local(1 - me, win);
    MPI_Win_unlock_all(win);
}

/* Ranks 0 and 1 lock all, while ranks 2 and 3 each lock one of them exclusively. */
static void crossing(void) {
    for (int round = 0; round < rounds; round++) {
        if (me < 2) {
            MPI_Win_lock_all(0, win);
            MPI_Win_unlock_all(win);
        } else {
            int target = round % 2 ? me : me - 2;
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
            MPI_Win_unlock(target, win);
        }
    }
}

/* Rank 1 calls nothing until rank 0 has locked it, written to it and read that back. */
static void absent(void) {
    long one = 1, seen = 0;
    if (me == 0) {
        for (int counter = SWAPPED; counter >= TICKETS; counter--) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
            MPI_Put(&one, 1, MPI_LONG, 1, at(1, counter), 1, MPI_LONG, win);
            MPI_Win_flush(1, win);
            MPI_Get(&seen, 1, MPI_LONG, 1, at(1, counter), 1, MPI_LONG, win);
            MPI_Win_unlock(1, win);
            CHECK(seen == 1);
        }
    }
    while (me == 1 && !((volatile long *)part)[TICKETS]) usleep(1000);
}

static void nothing(void *in, void *inout, int *count, MPI_Datatype *datatype) {}

static void errors(const char *flavor) {
    static long values[LANE];
    int next = (me + 1) % size, is_dynamic = !strcmp(flavor, "dynamic");
    MPI_Aint start = at(next, 0), end = at(next, lane(size));
    MPI_Win other;
    MPI_Op op;
    MPI_Op_create(nothing, 1, &op);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    REFUSED(RMA_SYNC, MPI_Put(values, 1, MPI_LONG, next, start, 1, MPI_LONG, win));
    REFUSED(RMA_SYNC, MPI_Accumulate(values, 1, MPI_LONG, next, start, 1, MPI_LONG, MPI_SUM, win));
    REFUSED(RMA_SYNC, MPI_Win_unlock(next, win));
    REFUSED(RMA_SYNC, MPI_Win_unlock_all(win));
    REFUSED(RMA_SYNC, MPI_Win_flush(next, win));
    REFUSED(RMA_SYNC, MPI_Win_complete(win));
    REFUSED(RMA_SYNC, MPI_Win_wait(win));
    REFUSED(LOCKTYPE, MPI_Win_lock(7, next, 0, win));
    REFUSED(ASSERT, MPI_Win_fence(MPI_MODE_NOCHECK, win));
    REFUSED(RANK, MPI_Win_lock(MPI_LOCK_SHARED, size, 0, win));
    CHECK(class_of(MPI_Win_attach(win, part + 1, 8)) == (is_dynamic ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR));

    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win);
    REFUSED(RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win));
    REFUSED(RMA_SYNC, MPI_Win_fence(0, win));
    REFUSED(RMA_SYNC, MPI_Win_free(&win));
    REFUSED(TRUNCATE, MPI_Put(values, 2, MPI_LONG, next, start, 1, MPI_LONG, win));
    REFUSED(COUNT, MPI_Get(values, 1, MPI_LONG, next, start, -1, MPI_LONG, win));
    REFUSED(BUFFER, MPI_Get(NULL, 1, MPI_LONG, next, start, 1, MPI_LONG, win));
    REFUSED(OP, MPI_Accumulate(values, 1, MPI_LONG, next, start, 1, MPI_LONG, op, win));
    REFUSED(OP, MPI_Accumulate(values, 1, MPI_DOUBLE, next, start, 1, MPI_DOUBLE, MPI_BAND, win));
    REFUSED(TYPE, MPI_Compare_and_swap(values, values + 1, values + 2, MPI_DOUBLE, next, start, win));
    /* Only the target of a dynamic window knows its memory, so there the flush reports it. */
    for (int count = 2; count <= LANE; count += LANE - 2) {
        values[0] = 1;
        REFUSED(RMA_RANGE, MPI_Put(values, count, MPI_LONG, next, end - 8, count, MPI_LONG, win) ?: MPI_Win_flush(next, win));
        REFUSED(RMA_RANGE, MPI_Get(values, count, MPI_LONG, next, start - 8, count, MPI_LONG, win) ?: MPI_Win_flush(next, win));
        REFUSED(RMA_RANGE, MPI_Accumulate(values, count, MPI_LONG, next, end - 8, count, MPI_LONG, MPI_SUM, win) ?: MPI_Win_flush(next, win));
        REFUSED(RMA_RANGE, MPI_Fetch_and_op(values + 1, values, MPI_LONG, next, start - 8, MPI_SUM, win) ?: MPI_Win_flush(next, win));
        CHECK(values[0] == 1);
    }
    CHECK(MPI_Put(values, 1, MPI_LONG, MPI_PROC_NULL, -1, 1, MPI_LONG, win) == MPI_SUCCESS);
    CHECK(MPI_Win_unlock(next, win) == MPI_SUCCESS);
    MPI_Barrier(WORLD);
    CHECK(part[lane(size) - 1] == 0);
    if (is_dynamic) {
        MPI_Win_detach(win, part);
        REFUSED(RMA_ATTACH, MPI_Win_detach(win, part));
        MPI_Win_fence(0, win);
        MPI_Put(values, 1, MPI_LONG, next, start, 1, MPI_LONG, win);
        REFUSED(RMA_RANGE, MPI_Win_fence(0, win));
        CHECK(part[0] == 0);
    }

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    REFUSED(SIZE, MPI_Win_create(values, -1, 1, MPI_INFO_NULL, WORLD, &other));
    REFUSED(DISP, MPI_Win_create(values, 8, 0, MPI_INFO_NULL, WORLD, &other));
    REFUSED(NO_MEM, MPI_Win_allocate(me ? 8 : 1L << 60, 1, MPI_INFO_NULL, WORLD, &start, &other));
    REFUSED(WIN, MPI_Win_fence(0, other));
}

/* Rank 0's last access is refused. The others leave MPI_Win_free without its calling that again. */
static void refused_at_last(void) {
    long one = 1;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, win);
    if (me == 0) MPI_Put(&one, 1, MPI_LONG, 1, at(1, lane(size)), 1, MPI_LONG, win);
    CHECK(class_of(MPI_Win_free(&win)) == (me == 0 ? MPI_ERR_RMA_RANGE : MPI_SUCCESS));
    MPI_Barrier(WORLD);
    if (me > 0) return;
    REFUSED(RMA_SYNC, MPI_Put(&one, 1, MPI_LONG, 1, at(1, 0), 1, MPI_LONG, win));
    REFUSED(RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win));
    REFUSED(RMA_SYNC, MPI_Win_fence(0, win));
    CHECK(MPI_Win_free(&win) == MPI_SUCCESS && win == MPI_WIN_NULL);
}

/* Rank 0 stays out of MPI from the end of its epoch until every target has seen that end, and made a file. */
static void completed(void) {
    MPI_Group all, origin, targets;
    MPI_Win_get_group(win, &all);
    MPI_Group_incl(all, 1, (int[]){0}, &origin);
    MPI_Group_difference(all, origin, &targets);
    if (me > 0) {
        MPI_Win_post(origin, 0, win);
        MPI_Win_wait(win);
        CHECK(part[TICKETS] == rounds && fopen((char[]){'0' + me, 0}, "w"));
        return;
    }
    long one = 1;
    MPI_Win_start(targets, 0, win);
    for (int round = 0; round < rounds; round++)
        for (int rank = 1; rank < size; rank++)
            MPI_Accumulate(&one, 1, MPI_LONG, rank, at(rank, TICKETS), 1, MPI_LONG, MPI_SUM, win);
    MPI_Win_complete(win);
    for (int rank = 1; rank < size; rank++) await_file((char[]){'0' + rank, 0});
}

/* Rank 2 never does what rank 1 waits for. */
static void stuck(int is_lock) {
    MPI_Group all, other;
    MPI_Win_get_group(win, &all);
    MPI_Group_incl(all, 1, (int[]){2}, &other);
    if (is_lock && me == 2) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Barrier(WORLD);
    if (me == 2) puts("ready"), fflush(stdout), pause();
    if (me == 1 && is_lock) MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    if (me == 1) MPI_Win_post(other, 0, win), MPI_Win_wait(win);
}

int main(int argc, char **argv) {
    const char *name = argv[1], *flavor = argc > 2 ? argv[2] : "allocate";
    int provided;
    MPI_Init_thread(&argc, &argv, strcmp(name, "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &size);
    if (argc > 3) rounds = atoi(argv[3]);
    create(flavor);
    if (!strcmp(name, "traffic")) traffic();
    else if (!strcmp(name, "threads")) threads();
    else if (!strcmp(name, "polling")) polling();
    else if (!strcmp(name, "crossing")) crossing();
    else if (!strcmp(name, "absent")) absent();
    else if (!strcmp(name, "errors")) errors(flavor);
    else if (!strcmp(name, "refused_at_last")) refused_at_last();
    else if (!strcmp(name, "completed")) completed();
    else stuck(!strcmp(name, "held_lock"));
    if (win != MPI_WIN_NULL) MPI_Win_free(&win);
    MPI_Finalize();
    return 0;
}
