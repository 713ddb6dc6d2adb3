/* pressure CASE [NUMBER [VARIANT]]: traffic that has broken other MPIs. Unless a case says otherwise, rank 0
 * sends to rank 1. */
#include <limits.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>

#include "check.h"

#define IGNORE MPI_STATUS_IGNORE
enum { LONG = 600000 };
static int rank, ranks;
static long number;
static const char *variant;
static unsigned char out[LONG], in[LONG];

static int is(const char *name) { return !strcmp(variant, name); }

static void *fill(unsigned char *bytes, int len, unsigned message) {
    for (int at = 0; at < len; at++) bytes[at] = (message >> at % 3 * 8) + at / 3;
    return bytes;
}

static void expect(int from, int tag, int len, unsigned message) {
    static unsigned char wanted[LONG];
    MPI_Status status;
    int count;
    MPI_Recv(in, LONG, MPI_BYTE, from, tag, WORLD, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    CHECK(count == len && !memcmp(in, fill(wanted, len, message), len));
}

/* One rank stays out of MPI until another calls it back. */
static void stay_away(void) { while (unlink("come-back")) usleep(500); }
static void call_back(void) { while (symlink("now", "come-back")) usleep(500); }

static void poll_for(MPI_Request *request) {
    for (int is_done = 0; !is_done;) MPI_Test(request, &is_done, IGNORE);
}

static void report(const char *field) {
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, field, strlen(field))) printf("%s %ld\n", field, atol(strchr(line, ':') + 1) << 10);
    fclose(status);
}

/* Each batch overfills the fast box before it is read, so later messages overtake through the FIFO. */
static void wrap(void) {
    enum { BATCH = 3000 };
    static MPI_Request requests[BATCH];
    static void *buffers[BATCH];
    for (int first = 0; first < number; first += BATCH) {
        if (rank == 1) stay_away();
        for (int i = 0, message = first; i < BATCH; i++, message++) {
            int len = message % 499 == 0 ? LONG / 2 : message % 61 == 0 ? 6000 : message % 97;
            if (rank == 1) expect(0, MPI_ANY_TAG, len, message);
            else
                (message % 7 ? MPI_Isend : MPI_Issend)(buffers[i] = fill(malloc(len), len, message), len, MPI_BYTE, 1,
                                                       message % 5, WORLD, &requests[i]);
        }
        if (rank == 1) continue;
        call_back();
        for (int i = 0; i < BATCH; i++) MPI_Wait(&requests[i], IGNORE), free(buffers[i]);
    }
}

/* Both ranks write, in bursts of every length from a ping-pong's upward. */
static void bursts(void) {
    for (int first = 0, round = 0, count; first < number; first += count, round++) {
        count = round % 4 ? 1 + round % 3 : 1 + round % 701;
        for (int turn = 0; turn < 2; turn++)
            for (int message = first; message < first + count; message++) {
                int len = message % (round % 5 ? 41 : 331);
                if (turn == rank) MPI_Send(fill(out, len, message), len, MPI_BYTE, !rank, 0, WORLD);
                else expect(!rank, 0, len, message);
            }
    }
}

/* Rank 0 takes each other rank's messages in turn for NUMBER seconds, and works and probes between them. */
static void slow_consumer(void) {
    enum { DATA, STOP, LAST, UNUSED };
    int len = atoi(variant), message = 0, found = 0;
    if (rank > 0) {
        for (; !found; message++) {
            MPI_Send(fill(out, len, message), len, MPI_BYTE, 0, DATA, WORLD);
            if (message % 64 == 0) MPI_Iprobe(0, STOP, WORLD, &found, IGNORE);
        }
        MPI_Sendrecv(NULL, 0, MPI_BYTE, 0, LAST, NULL, 0, MPI_BYTE, 0, STOP, WORLD, IGNORE);
        return;
    }
    for (double end = MPI_Wtime() + number; MPI_Wtime() < end; message++) {
        for (int from = 1; from < ranks; from++) expect(from, DATA, len, message);
        MPI_Iprobe(MPI_ANY_SOURCE, UNUSED, WORLD, &found, IGNORE);
        if (message % (1 + 20000 / (len + 200)) == 0) usleep(1000);
    }
    for (int from = 1; from < ranks; from++) MPI_Send(NULL, 0, MPI_BYTE, from, STOP, WORLD);
    for (int left = ranks - 1; left;) {
        MPI_Status status;
        MPI_Recv(in, LONG, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        left -= status.MPI_TAG == LAST;
    }
    report("VmHWM");
}

/* The sender keeps no request, and finalizes with nearly everything still queued. */
static void overfill(void) {
    if (rank == 0) MPI_Buffer_attach(malloc(1 << 28), 1 << 28);
    else stay_away();
    for (int message = 0; message < number; message++) {
        int len = message % 1000 == 999 ? LONG : message % 700;
        MPI_Request request;
        if (rank == 1) expect(0, 0, len, message);
        else if (message % 3 == 0) MPI_Bsend(fill(out, len, message), len, MPI_BYTE, 1, 0, WORLD);
        else MPI_Isend(fill(malloc(len), len, message), len, MPI_BYTE, 1, 0, WORLD, &request), MPI_Request_free(&request);
    }
    if (rank == 0) call_back();
}

/* One message of NUMBER bytes to the last rank. If the sender is `away`, only single copy can move it. */
static void huge(void) {
    size_t words = number / 8;
    uint64_t *source = malloc(number), *target = malloc(number);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    MPI_Count count;
    if (rank == 0) {
        for (size_t at = 0; at < words; at++) source[at] = ~at;
        MPI_Isend_c(source, number, MPI_BYTE, ranks - 1, 0, WORLD, &request);
        if (is("away")) stay_away();
    }
    if (rank == ranks - 1) {
        MPI_Recv_c(target, number, MPI_BYTE, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &count);
        CHECK(count == number);
        for (size_t at = 0; at < words; at++) CHECK(target[at] == ~at);
        if (is("away")) call_back();
    }
    MPI_Wait(&request, IGNORE);
}

/* Ranks that trade long messages receive them last first, so most wait in the fragments that brought them. */
static void traded(void) {
    enum { BATCH = 12 };
    MPI_Request requests[BATCH];
    void *buffers[BATCH];
    for (int first = 0; first < number; first += BATCH) {
        int lens[BATCH];
        for (int i = 0; i < BATCH; i++) {
            lens[i] = 4000 + (first + i) * 7919 % (i % 4 ? 70000 : LONG / 2);
            MPI_Isend(buffers[i] = fill(malloc(lens[i]), lens[i], first + i), lens[i], MPI_BYTE, !rank, i, WORLD, &requests[i]);
        }
        for (int i = BATCH; i--;) expect(!rank, i, lens[i], first + i);
        for (int i = 0; i < BATCH; i++) MPI_Wait(&requests[i], IGNORE), free(buffers[i]);
    }
}

/* Several messages of NUMBER bytes at once, whose sender pauses between tests, so that both ranks copy. */
static void shared(void) {
    enum { BATCH = 5 };
    MPI_Request requests[BATCH];
    unsigned char *bytes = calloc(BATCH, number), *wanted = malloc(number);
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < BATCH; i++)
            if (rank == 1) MPI_Irecv(bytes + i * number, number, MPI_BYTE, 0, i, WORLD, &requests[i]);
            else MPI_Isend(fill(bytes + i * number, number, round + i), number, MPI_BYTE, 1, i, WORLD, &requests[i]);
        for (int is_done = 0; !is_done; usleep(rank ? 0 : round * round * 20))
            if (rank == 1) is_done = !MPI_Waitall(BATCH, requests, MPI_STATUSES_IGNORE);
            else MPI_Testall(BATCH, requests, &is_done, MPI_STATUSES_IGNORE);
        for (int i = 0; i < BATCH; i++) CHECK(!memcmp(bytes + i * number, fill(wanted, number, round + i), number));
    }
}

/* Long messages leave from the library's memory, in turn for a receive that is posted, late, has gaps or is too short.
 * The sender stays away for the first two. In the variant "refused" the receiver cannot open that memory. */
static void lent(void) {
    unsigned char *block, *gapped = malloc(2 * LONG);
    MPI_Datatype alternate;
    MPI_Request sending, receiving;
    MPI_Status status;
    int is_refused = is("refused"), is_cancelled;
    MPI_Type_vector(LONG, 1, 2, MPI_BYTE, &alternate), MPI_Type_commit(&alternate);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    /* First the receiver finds that it may not read other memory. */
    MPI_Barrier(WORLD);
    if (rank == 0) MPI_Isend(fill(out, LONG, 9), LONG, MPI_BYTE, 1, 2, WORLD, &sending), usleep(500000), MPI_Wait(&sending, IGNORE);
    else expect(0, 2, LONG, 9);
    if (is_refused && rank == 1) CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}));
    for (int turn = 0; turn < 8; turn++) {
        enum { POSTED, LATE, GAPPED, SHORT } way = turn % 4;
        int is_away = way <= LATE && !is_refused;
        if (rank == 1 && way == POSTED) MPI_Irecv(in, LONG, MPI_BYTE, 0, 0, WORLD, &receiving);
        MPI_Barrier(WORLD);
        if (rank == 0) {
            MPI_Alloc_mem((turn + 1) * 5 << 20, MPI_INFO_NULL, &block);
            MPI_Issend(fill(block + (turn * 5 << 20) + turn, LONG, turn), LONG, MPI_BYTE, 1, 0, WORLD, &sending);
            if (is_away) stay_away();
            MPI_Wait(&sending, IGNORE);
            MPI_Issend(block, LONG, MPI_BYTE, 1, 1, WORLD, &sending);
            MPI_Cancel(&sending), MPI_Wait(&sending, &status), MPI_Test_cancelled(&status, &is_cancelled);
            CHECK(is_cancelled);
            MPI_Free_mem(block);
            continue;
        }
        if (way != POSTED) MPI_Probe(0, 0, WORLD, IGNORE);
        if (way == GAPPED) MPI_Irecv(gapped, 1, alternate, 0, 0, WORLD, &receiving);
        else if (way != POSTED) MPI_Irecv(in, LONG - (way == SHORT), MPI_BYTE, 0, 0, WORLD, &receiving);
        CHECK(class_of(MPI_Wait(&receiving, IGNORE)) == (way == SHORT ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
        if (is_away) call_back();
        for (int at = 0; way == GAPPED && at < LONG; at++) in[at] = gapped[2 * at];
        CHECK(!memcmp(in, fill(out, LONG, turn), LONG - (way == SHORT)));
    }
}

/* A ring of blocking exchanges of NUMBER bytes from the library's memory, which changes each time. */
static void lent_round(void) {
    unsigned char *block, *got = malloc(number), *wanted = malloc(number);
    int before = (rank + ranks - 1) % ranks;
    MPI_Alloc_mem(number, MPI_INFO_NULL, &block);
    for (int turn = 0; turn < 20; turn++) {
        MPI_Sendrecv(fill(block, number, turn + rank), number, MPI_BYTE, (rank + 1) % ranks, 0, got, number, MPI_BYTE, before, 0,
                     WORLD, IGNORE);
        CHECK(!memcmp(got, fill(wanted, number, turn + before), number));
    }
}

/* The receive's buffer ends where an unmapped page begins. */
static void truncation(void) {
    char *pages = mmap(NULL, 2 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *end = pages + (1 << 20);
    int pairs[][2] = {{2, 1}, {1, 0}, {1000, 1}, {5000, 4999}, {50000, 1}, {50000, 0}, {50000, 30001}}, to = ranks - 1;
    CHECK(!mprotect(end, 1 << 20, PROT_NONE));
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < 7 * 3 * 2; round++) {
        enum { POSTED, UNEXPECTED, BLOCKING } timing = round / 7 % 3;
        int sent = pairs[round % 7][0], room = pairs[round % 7][1], code;
        MPI_Request sending = MPI_REQUEST_NULL, receiving;
#define RECEIVE end - 4 * room, room, MPI_INT, 0, 0, WORLD
        if (rank == to && timing == POSTED) MPI_Irecv(RECEIVE, &receiving);
        MPI_Barrier(WORLD);
        if (rank == 0) (round % 2 ? MPI_Issend : MPI_Isend)(fill(out, 4 * sent, round), sent, MPI_INT, to, 0, WORLD, &sending);
        if (rank == to) {
            if (timing == UNEXPECTED) MPI_Probe(0, 0, WORLD, IGNORE);
            code = timing == POSTED ? MPI_Wait(&receiving, IGNORE) : MPI_Recv(RECEIVE, IGNORE);
            CHECK(class_of(code) == MPI_ERR_TRUNCATE && !memcmp(end - 4 * room, fill(in, 4 * room, round), 4 * room));
        }
        CHECK(MPI_Wait(&sending, IGNORE) == MPI_SUCCESS);
    }
}

/* The sender of each long message is away for as long as its receiver needs to try single copy. */
static void away(void) {
    for (int message = 0; message < number; message++) {
        MPI_Request request;
        if (rank == 0) {
            MPI_Isend(fill(out, LONG, message), LONG, MPI_BYTE, 1, 0, WORLD, &request);
            stay_away();
        } else {
            MPI_Probe(0, 0, WORLD, IGNORE);
            MPI_Irecv(in, LONG, MPI_BYTE, 0, 0, WORLD, &request);
            for (int tests = 0, is_done; tests < 10; tests++) MPI_Test(&request, &is_done, IGNORE), usleep(500);
            call_back();
        }
        MPI_Wait(&request, IGNORE);
        CHECK(rank == 0 || !memcmp(in, fill(out, LONG, message), LONG));
    }
}

/* Every rank sends NUMBER bytes to the next before it receives any. */
static void exchange(void) {
    enum { LEN = 1000 };
    for (int message = 0; message < number / LEN; message++) {
        MPI_Request request;
        memcpy(out, &message, sizeof message);
        if (is("polling")) MPI_Isend(out, LEN, MPI_BYTE, (rank + 1) % ranks, 0, WORLD, &request), poll_for(&request);
        else MPI_Send(out, LEN, MPI_BYTE, (rank + 1) % ranks, 0, WORLD);
    }
    for (int message = 0; message < number / LEN; message++) {
        MPI_Recv(in, LEN, MPI_BYTE, (rank + ranks - 1) % ranks, 0, WORLD, IGNORE);
        CHECK(!memcmp(in, &message, sizeof message));
    }
}

/* No more shared memory is to be had once the job has started. */
static void pinched(void) {
    MPI_Barrier(WORLD);
    CHECK(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, 4096}));
    exchange();
    number = 36, traded();
}

/* The receives come in the reverse order of the sends. */
static void last_first(void) {
    int *values = malloc(number * sizeof *values);
    MPI_Request *requests = malloc(number * sizeof *requests);
    for (int i = 0; rank == 0 && i < number; i++)
        values[i] = ~i, (is("synchronous") ? MPI_Issend : MPI_Isend)(&values[i], 1, MPI_INT, 1, i, WORLD, &requests[i]);
    for (int i = number - 1; i >= 0; i--) {
        if (rank == 1) MPI_Irecv(&values[i], 1, MPI_INT, is("wildcard") ? MPI_ANY_SOURCE : 0, i, WORLD, &requests[i]);
        if (is("polling")) poll_for(&requests[i]);
        MPI_Wait(&requests[i], IGNORE);
        CHECK(values[i] == ~i);
    }
}

/* NUMBER sends that nothing receives are cancelled, last first or scattered, while their envelopes are `here` or
 * have `arrived`. One that is left must come through. */
static void cancels(void) {
    MPI_Request *requests = malloc(number * sizeof *requests);
    long kept = number / 2, step = strstr(variant, "scattered") ? 7919 : 1;
    int has_arrived = strstr(variant, "arrived") != NULL, is_cancelled;
    if (rank == 1 && !has_arrived) stay_away();
    for (long i = 0; rank == 0 && i < number; i++)
        MPI_Issend(i == kept ? fill(out, 4, kept) : in, 4, MPI_BYTE, 1, 0, WORLD, &requests[i]);
    if (has_arrived) MPI_Barrier(WORLD);
    for (long i = number - 1; rank == 0 && i >= 0; i--)
        if (i * step % number != kept) MPI_Cancel(&requests[i * step % number]);
    if (rank == 0 && !has_arrived) call_back();
    for (long i = 0; rank == 0 && i < number; i++) {
        MPI_Status status;
        if (i != kept) MPI_Wait(&requests[i], &status), MPI_Test_cancelled(&status, &is_cancelled), CHECK(is_cancelled);
    }
    MPI_Barrier(WORLD);
    if (rank == 0) MPI_Wait(&requests[kept], IGNORE);
    else expect(0, 0, 4, kept);
}

/* Rank 0 starts NUMBER long sends, at a pace that leaves it fragments, before rank 1 receives any. */
static void outstanding(void) {
    MPI_Request *requests = malloc(number * sizeof *requests);
    fill(out, LONG, 0);
    for (int i = 0; i < number; i++) {
        if (rank == 0) MPI_Isend(out, LONG, MPI_BYTE, 1, 0, WORLD, &requests[i]);
        MPI_Sendrecv(NULL, 0, MPI_BYTE, !rank, 1, NULL, 0, MPI_BYTE, !rank, 1, WORLD, IGNORE);
    }
    if (rank == 0) stay_away();
    for (int i = 0; rank == 1 && i < number; i++) expect(0, 0, LONG, 0);
    if (rank == 1) call_back();
    for (int i = 0; rank == 0 && i < number; i++) MPI_Wait(&requests[i], IGNORE);
}

/* Ranks 1 to 5 wait in different calls while rank 0 is away for two seconds. */
static void blocked(void) {
    MPI_Request barrier;
    MPI_Barrier(WORLD);
    clock_t start = clock();
    if (rank == 0) {
        sleep(2);
        for (int to = 1; to < 3; to++) MPI_Send(NULL, 0, MPI_BYTE, to, 0, WORLD);
        for (int from = 3; from < 5; from++) MPI_Recv(in, LONG, MPI_BYTE, from, 0, WORLD, IGNORE);
    }
    if (rank == 2) MPI_Probe(0, 0, WORLD, IGNORE);
    if (rank == 1 || rank == 2) MPI_Recv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, IGNORE);
    if (rank == 3 || rank == 4) MPI_Ssend(out, rank == 3 ? 1 : LONG, MPI_BYTE, 0, 0, WORLD);
    MPI_Ibarrier(WORLD, &barrier), MPI_Wait(&barrier, IGNORE);
    printf("microseconds %ld\n", clock() - start);
}

/* A token goes round NUMBER times, with a barrier now and then. */
static void ring(void) {
    for (int lap = 0; lap < number; lap++) {
        if (rank > 0) expect(rank - 1, 0, 8, lap);
        MPI_Send(fill(out, 8, lap), 8, MPI_BYTE, (rank + 1) % ranks, 0, WORLD);
        if (rank == 0) expect(ranks - 1, 0, 8, lap);
        if (lap % 8 == 0) MPI_Barrier(WORLD);
    }
    report("RssAnon");
}

static void ignore(int signal) { (void)signal; }

/* While long messages are on their way and signals rain down, children spoil their own copies of the buffers. */
static void children(void) {
    unsigned char *sent;
    MPI_Alloc_mem(LONG, MPI_INFO_NULL, &sent);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    for (int round = 0, status; round < number; round++) {
        MPI_Request requests[2];
        MPI_Irecv(in, LONG, MPI_BYTE, !rank, 0, WORLD, &requests[0]);
        MPI_Isend(fill(sent, LONG, round), LONG, MPI_BYTE, !rank, 0, WORLD, &requests[1]);
        pid_t child = fork();
        if (child == 0) {
            CHECK(!memcmp(sent, fill(out, LONG, round), LONG));
            memset(sent, 0, LONG), memset(in, 0, LONG), exit(0);
        }
        while (waitpid(child, &status, 0) != child) {}
        CHECK(status == 0 && system("true") == 0);
        MPI_Waitall(2, requests, (MPI_Status[2]){0});
        CHECK(!memcmp(in, fill(out, LONG, round), LONG));
    }
}

/* NUMBER communicators at once, each with a message that bears the highest tag. */
static void communicators(void) {
    MPI_Comm *comms = malloc(number * sizeof *comms);
    for (int i = 0; i < number; i++) MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; rank == 0 && i < number; i++) MPI_Send(&i, 1, MPI_INT, 1, INT_MAX, comms[i]);
    for (int i = number - 1, got; i >= 0; i--) {
        if (rank == 1) MPI_Recv(&got, 1, MPI_INT, 0, INT_MAX, comms[i], IGNORE), CHECK(got == i);
        MPI_Comm_free(&comms[i]);
    }
}

static const Case CASES[] = {
    CASE(wrap), CASE(bursts), CASE(slow_consumer), CASE(overfill), CASE(huge), CASE(traded), CASE(shared), CASE(truncation), CASE(away),
    CASE(exchange), CASE(last_first), CASE(blocked), CASE(ring), CASE(children), CASE(communicators),
    CASE(cancels), CASE(outstanding), CASE(pinched), CASE(lent), CASE(lent_round), {0}};

int main(int argc, char **argv) {
    number = argc > 2 ? atol(argv[2]) : 0, variant = argc > 3 ? argv[3] : "";
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &ranks);
    run_case(argv[1], CASES);
    MPI_Finalize();
    puts("finished");
}
