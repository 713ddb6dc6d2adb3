/* A rank whose calls all succeed at once must still hear what else has come: unheard CASE, on two ranks. */
#include "check.h"

enum { LONG = 1 << 20, PATIENCE = 10 };
static int rank;

/* Rank 1 says that it has come this far, by a way that does not move MPI on. */
static void meet(const char *name) {
    if (rank == 1) fclose(fopen(name, "w"));
    await_file(name);
}

static void send_word(const char *name) {
    if (rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    meet(name);
}

/* MPI 3.1 §3.7.5 promises that a receive in the list will succeed. */
static void finish_some(int (*call)(int, MPI_Request *, int *, int *, MPI_Status *), const char *name) {
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    int count, indices[2];
    if (rank == 0) MPI_Irecv(NULL, 0, MPI_INT, 1, 0, WORLD, &requests[1]);
    MPI_Barrier(WORLD);
    if (rank == 1) usleep(50000);
    send_word(name);
    for (int turn = 0; requests[1] != MPI_REQUEST_NULL; turn++) {
        CHECK(turn < PATIENCE);
        MPI_Isend(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
        call(2, requests, &count, indices, MPI_STATUSES_IGNORE);
    }
}

static void some(void) { finish_some(MPI_Waitsome, "waited"), finish_some(MPI_Testsome, "tested"); }

/* A busy BTL leaves the next its turn. */
static void btls(void) {
    MPI_Status status = {.MPI_SOURCE = 0};
    MPI_Sendrecv(NULL, 0, MPI_INT, rank, 0, NULL, 0, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) usleep(50000);
    send_word("sent");
    for (int turn = 0; rank == 0 && status.MPI_SOURCE == 0; turn++) {
        CHECK(turn < PATIENCE);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
    }
    if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

/* A posted receive matches although rank 0 comes last to each round, and so never waits. */
static void collectives(void) {
    MPI_Request request;
    for (int turn = 0; turn < 100; turn++) MPI_Barrier(WORLD);
    if (rank == 0) MPI_Irecv(NULL, 0, MPI_INT, 1, 0, WORLD, &request);
    if (rank == 1) usleep(50000), MPI_Issend(NULL, 0, MPI_INT, 0, 0, WORLD, &request);
    meet("sent");
    for (int turn = 0, is_done = 0; !is_done; turn++) {
        char name[16];
        CHECK(turn < 15 * PATIENCE);
        if (rank == 1) MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        sprintf(name, "%d", turn), meet(name);
        if (rank == 0) usleep(5000);
        MPI_Allreduce(MPI_IN_PLACE, &is_done, 1, MPI_INT, MPI_MAX, WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* The same for a root, whose sends are complete at once. */
static void roots(void) {
    MPI_Request request;
    int is_done = 0, nothing = 0;
    if (rank == 0) MPI_Irecv(NULL, 0, MPI_INT, 1, 0, WORLD, &request);
    for (int turn = 0; turn < 20; turn++) MPI_Bcast(&nothing, 1, MPI_INT, 0, WORLD);
    if (rank == 1) usleep(50000), MPI_Issend(NULL, 0, MPI_INT, 0, 0, WORLD, &request);
    meet("sent");
    for (int turn = 0; turn < 15 * PATIENCE; turn++) MPI_Bcast(&nothing, 1, MPI_INT, 0, WORLD);
    if (rank == 1) MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), CHECK(is_done);
    meet("tested");
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* The receiver reads the message itself, and the sender calls nothing but MPI_Finalize afterwards. */
static void away(int is_buffered) {
    static char bytes[LONG], attached[LONG + MPI_BSEND_OVERHEAD];
    MPI_Request request;
    for (int turn = 0; turn < 100; turn++) MPI_Barrier(WORLD); /* Later barriers need no message. */
    if (rank == 1) {
        MPI_Recv(bytes, LONG, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(bytes[LONG - 1] == 7);
    } else if (bytes[LONG - 1] = 7, is_buffered) {
        MPI_Buffer_attach(attached, sizeof attached);
        MPI_Bsend(bytes, LONG, MPI_CHAR, 1, 0, WORLD);
    } else {
        MPI_Isend(bytes, LONG, MPI_CHAR, 1, 0, WORLD, &request);
        MPI_Request_free(&request);
    }
    meet("received");
    if (rank == 0) usleep(50000);
}

static void freed(void) { away(0); }
static void buffered(void) { away(1); }

/* The job ends while a message that neither rank waits for is under way. */
static void unawaited(void) {
    static char bytes[256 * LONG];
    MPI_Request request;
    MPI_Barrier(WORLD); /* It makes the connection. */
    if (rank == 0) {
        MPI_Isend(bytes, sizeof bytes, MPI_CHAR, 1, 0, WORLD, &request);
    } else {
        MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(bytes, sizeof bytes, MPI_CHAR, 0, 0, WORLD, &request);
    }
    MPI_Request_free(&request);
    meet("matched");
    if (rank == 0) usleep(50000);
}

static const Case CASES[] = {
    CASE(some), CASE(btls), CASE(collectives), CASE(roots), CASE(freed), CASE(buffered), CASE(unawaited), {0},
};

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    run_case(argv[1], CASES);
    return MPI_Finalize();
}
