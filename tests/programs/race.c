/* Programs whose output timing decides. The first argument names one, and the second is a count. */
#include "check.h"
#include <pthread.h>
#include <sys/random.h>

enum { WORK, RESULT, NOTE, NEVER, MOST = 16, LONG = 100000 };
static int rank, size;
static long counts[LONG];

static void dawdle(void) {
    unsigned short random;
    CHECK(getrandom(&random, sizeof random, 0) == sizeof random);
    usleep(random % 300);
}

static void hand_out(int worker, long job) {
    MPI_Send(&job, 1, MPI_LONG, worker, WORK, WORLD);
}

/* Each result comes to one of several wildcard receives, and each worker's note is probed for. */
static void master(int jobs) {
    long results[MOST], polls = 0, given = 0;
    int workers = size - 1, ended[MOST], count, notes = 0, flag;
    MPI_Request requests[MOST];
    MPI_Status statuses[MOST], status;
    for (int place = 0; place < workers; place++) {
        hand_out(place + 1, given++);
        MPI_Irecv(&results[place], 1, MPI_LONG, MPI_ANY_SOURCE, RESULT, WORLD, &requests[place]);
    }
    for (int done = 0; done < jobs; done += count) {
        MPI_Waitsome(workers, requests, &count, ended, statuses);
        for (int each = 0; each < count; each++) {
            int place = ended[each], worker = statuses[each].MPI_SOURCE;
            printf("%ld from %d in %d of %d at %.9f\n", results[place], worker, place, count, MPI_Wtime());
            hand_out(worker, given < jobs ? given++ : -1);
            MPI_Irecv(&results[place], 1, MPI_LONG, MPI_ANY_SOURCE, RESULT, WORLD, &requests[place]);
        }
        dawdle();
    }
    for (; notes < workers; polls++) {
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, &status);
        if (flag) {
            MPI_Recv(counts, LONG, MPI_LONG, status.MPI_SOURCE, status.MPI_TAG, WORLD, MPI_STATUS_IGNORE);
            printf("note %d from %d: %ld polls, and here %ld\n", notes++, status.MPI_SOURCE, counts[LONG - 1], polls);
        }
    }
    for (int place = 0; place < workers; place++)
        MPI_Cancel(&requests[place]);
    MPI_Waitall(workers, requests, statuses);
}

static void worker(void) {
    for (long job;;) {
        MPI_Request request;
        MPI_Irecv(&job, 1, MPI_LONG, 0, MPI_ANY_TAG, WORLD, &request);
        for (int flag = 0; !flag; counts[LONG - 1]++)
            MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
        if (job < 0)
            break;
        dawdle();
        printf("job %ld after %ld polls\n", job, counts[LONG - 1]);
        job = 1000 * job + rank;
        MPI_Send(&job, 1, MPI_LONG, 0, RESULT, WORLD);
    }
    MPI_Send(counts, LONG, MPI_LONG, 0, NOTE, WORLD);
}

/* The other calls that timing decides, on a communicator whose ranks are not the world's. */
static void medley(int round, MPI_Comm ring, MPI_Datatype evens) {
    int me, flag = 0, index, count, ended[3], polls = 0, got[4] = {-1, -1, -1, -1}, sum, cancelled[2];
    MPI_Comm_rank(ring, &me);
    int next = (me + 1) % size, last = (me + size - 1) % size, mine[4] = {me, 0, round, 0};
    MPI_Request requests[3], race[2];
    MPI_Message message;
    MPI_Status status, raced[2];

    MPI_Iallreduce(&me, &sum, 1, MPI_INT, MPI_SUM, ring, &requests[0]);
    MPI_Irecv(got, 2, MPI_INT, MPI_ANY_SOURCE, WORK, ring, &requests[1]);
    dawdle();
    MPI_Issend(mine, 1, evens, next, WORK, ring, &requests[2]);
    MPI_Request_get_status(requests[1], &flag, &status);
    printf("%d: early %d", round, flag);
    MPI_Waitany(3, requests, &index, &status);
    printf(", first %d", index);
    for (flag = 0; !flag; polls++)
        MPI_Testany(3, requests, &index, &flag, &status);
    MPI_Testsome(3, requests, &count, ended, MPI_STATUSES_IGNORE);
    for (flag = 0; !flag; polls++)
        MPI_Testall(3, requests, &flag, MPI_STATUSES_IGNORE);
    CHECK(sum == size * (size - 1) / 2 && got[0] == last && got[1] == round);
    printf(", second %d, then %d", index, count);

    dawdle();
    MPI_Bsend(&polls, 1, MPI_INT, round % size, NOTE, ring);
    for (int heard = 0; me == round % size && heard < size; heard++) {
        for (flag = heard % 2; !flag; polls++)
            MPI_Improbe(MPI_ANY_SOURCE, NOTE, ring, &flag, &message, &status);
        if (heard % 2)
            MPI_Mprobe(MPI_ANY_SOURCE, NOTE, ring, &message, &status);
        MPI_Mrecv(got, 1, MPI_INT, &message, &status);
        printf(", %d polled %d", status.MPI_SOURCE, got[0]);
    }

    /* Either end's cancel may come in time. */
    MPI_Irecv(got, 1, MPI_INT, round % 2 ? last : MPI_ANY_SOURCE, NEVER, ring, &race[0]);
    dawdle();
    MPI_Issend(&round, 1, MPI_INT, next, NEVER, ring, &race[1]);
    MPI_Iprobe(last, RESULT, ring, &flag, &status);
    MPI_Cancel(&race[0]);
    MPI_Cancel(&race[1]);
    MPI_Waitall(2, race, raced);
    for (int end = 0; end < 2; end++)
        MPI_Test_cancelled(&raced[end], &cancelled[end]);
    CHECK(cancelled[0] || got[0] == round);
    MPI_Allreduce(MPI_IN_PLACE, &polls, 1, MPI_INT, MPI_SUM, ring);
    printf(", cancelled %d %d, %d polls in all\n", cancelled[0], cancelled[1], polls);
}

static void *communicate(void *unused) {
    MPI_Barrier(MPI_COMM_SELF);
    MPI_Iprobe(MPI_ANY_SOURCE, NEVER, WORLD, &(int){0}, MPI_STATUS_IGNORE);
    return unused;
}

int main(int argc, char **argv) {
    const char *name = argv[1], *twist = argc > 3 ? argv[3] : "";
    int count = atoi(argv[2]), level;
    MPI_Init_thread(&argc, &argv, strcmp(name, "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (!strcmp(name, "farm")) {
        fprintf(stderr, "pid %d is rank %d\n", getpid(), rank);
        rank ? worker() : master(count);
    } else if (!strcmp(name, "medley")) {
        static char attached[4096];
        MPI_Comm ring;
        MPI_Datatype evens;
        MPI_Buffer_attach(attached, sizeof attached);
        MPI_Comm_split(WORLD, 0, -rank, &ring);
        MPI_Type_vector(2, 1, 2, MPI_INT, &evens);
        MPI_Type_commit(&evens);
        for (int round = 0; round < count; round++)
            medley(round, ring, evens);
    } else if (!strcmp(name, "stream")) {
        /* The last message's receive is posted first, and must not draw the others into memory. */
        MPI_Request end;
        if (rank == 1)
            MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, NOTE, WORLD, &end);
        for (int step = 0; step < count; step++) {
            counts[0] = step + (step == 2 && !strcmp(twist, "contents"));
            int tag = step == 2 && !strcmp(twist, "tag") ? RESULT : WORK;
            if (rank == 0)
                MPI_Send(counts, LONG, MPI_LONG, 1, tag, WORLD);
            else
                MPI_Recv(counts, LONG, MPI_LONG, MPI_ANY_SOURCE, WORK, WORLD, MPI_STATUS_IGNORE);
        }
        rank == 0 ? MPI_Send(NULL, 0, MPI_INT, 1, NOTE, WORLD) : MPI_Wait(&end, MPI_STATUS_IGNORE);
        char line[256];
        for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
            if (!strncmp(line, "VmHWM", 5))
                printf("last %ld, %s", counts[0], line);
    } else if (!strcmp(name, "crash")) {
        /* Rank 1 dies in a run of failed polls, while the others wait. */
        for (int polls = 1, flag; rank == 1; polls++) {
            MPI_Iprobe(0, NEVER, WORLD, &flag, MPI_STATUS_IGNORE);
            printf("poll %d\n", polls);
            if (polls == count)
                abort();
        }
    } else if (!strcmp(name, "unwaited")) {
        /* Rank 0 sends and never waits, until rank 1 dies. */
        for (MPI_Request request; rank == 0; usleep(1000)) {
            MPI_Isend(counts, 1, MPI_LONG, 1, WORK, WORLD, &request);
            MPI_Request_free(&request);
        }
        MPI_Recv(counts, 1, MPI_LONG, 0, WORK, WORLD, MPI_STATUS_IGNORE);
        if (getenv("DIES"))
            abort();
    } else {
        pthread_t thread;
        printf("before %.9f\n", MPI_Wtime());
        if (!strcmp(name, "threads"))
            CHECK(!pthread_create(&thread, NULL, communicate, NULL) && !pthread_join(thread, NULL));
        if (!strcmp(name, "window")) {
            MPI_Win window;
            MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, WORLD, &(void *){0}, &window);
            MPI_Win_free(&window);
        }
        if (!strcmp(name, "withdrawn")) {
            MPI_Request request;
            MPI_Issend(counts, 1, MPI_LONG, rank, NEVER, WORLD, &request);
            MPI_Probe(rank, NEVER, WORLD, MPI_STATUS_IGNORE);
            MPI_Cancel(&request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        printf("after\n");
    }
    MPI_Finalize();
}
