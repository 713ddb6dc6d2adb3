/* Traffic for the network BTLs: network SCENARIO [NUMBER]. Every byte that arrives is checked. */
#include <dirent.h>
#include <malloc.h>
#include <signal.h>
#include <stdint.h>

#include "check.h"

enum { MIB = 1 << 20 };
static int rank, ranks;

static uint64_t word(uint64_t seed, size_t at) { return (seed * 1000003 + at) * 0x9e3779b97f4a7c15; }

static uint64_t *filled(uint64_t seed, size_t words) {
    uint64_t *data = malloc(8 * words + 8);
    CHECK(data);
    for (size_t at = 0; at < words; at++) data[at] = word(seed, at);
    return data;
}

static void check(uint64_t *data, uint64_t seed, size_t words) {
    for (size_t at = 0; at < words; at++) CHECK(data[at] == word(seed, at));
    free(data);
}

/* Each rank sends `rounds` bursts of all sizes, with one tag, to each of the others. */
static void exchange(long rounds) {
    enum { BURST = 48, LONGEST = 400000 };
    static const int most[] = {2, 2, 30, 30, 600, 1100, 9000, LONGEST};
    for (long round = 0; round < rounds; round++)
        for (int step = 1; step < ranks; step++) {
            int to = (rank + step) % ranks, from = (rank + ranks - step) % ranks, words[BURST];
            uint64_t *out[BURST], *in[BURST];
            MPI_Request requests[2 * BURST];
            for (int i = 0; i < BURST; i++) {
                uint64_t seed = round * BURST + i;
                words[i] = (word(seed, 1) >> 20) % most[word(seed, 0) >> 61];
                out[i] = filled(seed + rank, words[i]);
                MPI_Isend(out[i], words[i], MPI_UINT64_T, to, 0, WORLD, &requests[i]);
            }
            for (int i = 0; i < BURST; i++)
                MPI_Irecv(in[i] = filled(-1, words[i]), words[i], MPI_UINT64_T, from, 0, WORLD, &requests[BURST + i]);
            MPI_Waitall(2 * BURST, requests, MPI_STATUSES_IGNORE);
            for (int i = 0; i < BURST; i++) check(in[i], round * BURST + i + from, words[i]), free(out[i]);
        }
}

/* Rank 0 sends `count` messages of `bytes` to rank 1, which prints the best rate of one in Mbit/s. */
static void stream(int count, size_t bytes) {
    double best = 1e9;
    MPI_Datatype page;
    MPI_Type_contiguous(4096, MPI_BYTE, &page);
    MPI_Type_commit(&page);
    for (int i = 0; i < count; i++) {
        uint64_t *data = filled(rank == 0 ? i : -1, bytes / 8);
        MPI_Barrier(WORLD);
        double start = MPI_Wtime();
        if (rank == 0) MPI_Send(data, bytes / 4096, page, 1, 0, WORLD);
        else MPI_Recv(data, bytes / 4096, page, 0, 0, WORLD, MPI_STATUS_IGNORE);
        double took = MPI_Wtime() - start;
        if (took < best) best = took;
        check(data, i, bytes / 8);
    }
    if (rank == 1) printf("%.0f\n", 8e-6 * bytes / best);
    MPI_Type_free(&page);
}

/* Rank 1 lets a long message start, and then makes no call until the file `go` exists. */
static void absent(void) {
    enum { WORDS = 8 * MIB };
    uint64_t *data = filled(rank, WORDS);
    if (rank == 0) MPI_Send(data, WORDS, MPI_UINT64_T, 1, 0, WORLD);
    else {
        MPI_Request request;
        int is_there;
        MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(data, WORDS, MPI_UINT64_T, 0, 0, WORLD, &request);
        MPI_Iprobe(0, 1, WORLD, &is_there, MPI_STATUS_IGNORE);
        puts("away");
        await_file("go");
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    check(data, 0, WORDS);
}

/* Rank 0 sends a burst, and makes no further call until rank 1 has it all. Or it waits, and stops its threads. */
static void burst(int count, int stops) {
    static int numbers[1000];
    MPI_Request requests[1000];
    MPI_Barrier(WORLD);
    for (int i = 0; i < count; i++)
        if (rank == 0) numbers[i] = i, MPI_Isend(&numbers[i], 1, MPI_INT, 1, 0, WORLD, &requests[i]);
        else MPI_Irecv(&numbers[i], 1, MPI_INT, 0, 0, WORLD, &requests[i]);
    if (rank == 0 && !stops) await_file("arrived");
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    if (rank == 0 && stops) raise(SIGSTOP);
    for (int i = 0; i < count; i++) CHECK(numbers[i] == i);
    if (rank == 1) fclose(fopen("arrived", "w"));
}

/* Both ranks stop while rank 0 dials. */
static void suspended(void) {
    MPI_Request request;
    if (rank == 0) usleep(200000), MPI_Isend(&ranks, 1, MPI_INT, 1, 0, WORLD, &request), usleep(100000);
    printf("pid%d %d\n", rank, getpid()), fflush(stdout), raise(SIGSTOP);
    if (rank == 1) MPI_Irecv(&ranks, 1, MPI_INT, 0, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static int sockets(void) {
    int count = 0;
    DIR *files = opendir("/proc/self/fd");
    for (struct dirent *file; (file = readdir(files));) {
        char target[7] = "";
        count += readlinkat(dirfd(files), file->d_name, target, 6) == 6 && !strcmp(target, "socket");
    }
    closedir(files);
    return count;
}

/* Three laps of a ring, before the last of which rank 0 prints its sockets and its heap in KiB. */
static void ring(void) {
    int token = 0;
    for (int lap = 0; lap < 3; lap++) {
        if (rank == 0 && lap == 2) printf("%d %zu\n", sockets(), (mallinfo2().uordblks + mallinfo2().hblkhd) >> 10);
        if (rank == 0) MPI_Send(&token, 1, MPI_INT, 1, 0, WORLD);
        MPI_Recv(&token, 1, MPI_INT, (rank + ranks - 1) % ranks, 0, WORLD, MPI_STATUS_IGNORE);
        token++;
        if (rank > 0) MPI_Send(&token, 1, MPI_INT, (rank + 1) % ranks, 0, WORLD);
    }
    CHECK(rank > 0 || token == 3 * ranks);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    const char *scenario = argv[1];
    long number = argc > 2 ? atol(argv[2]) : 1;
    if (!strcmp(scenario, "exchange")) exchange(number);
    else if (!strcmp(scenario, "stream")) stream(3, number);
    else if (!strcmp(scenario, "once")) stream(1, number);
    else if (!strcmp(scenario, "absent")) absent();
    else if (!strcmp(scenario, "burst")) burst(number, 0);
    else if (!strcmp(scenario, "frozen")) burst(number, 1);
    else if (!strcmp(scenario, "suspended")) suspended();
    else if (!strcmp(scenario, "ring")) ring();
    else if (!strcmp(scenario, "gated")) exchange(1), puts("ready"), await_file("go"), exchange(number);
    else if (!strcmp(scenario, "no_files")) {
        while (rank == number && dup(1) >= 0) continue;
        ring();
    } else if (!strcmp(scenario, "cycle")) {
        exchange(1), puts("ready");
        MPI_Recv(NULL, 0, MPI_INT, (rank + 1) % ranks, 7, WORLD, MPI_STATUS_IGNORE);
    } else CHECK(!"a known scenario");
    return MPI_Finalize();
}
