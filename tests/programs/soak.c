/* soak SECONDS THREADS SEED: random traffic in every mode, checked against MPI's rule of matching.
 *
 * In each round every rank derives every rank's messages from the seed, so it knows what it must receive. */
#include <pthread.h>
#include <stdint.h>

#include "check.h"

enum { TAGS = 3, MOST = 400, LONGEST = 400000, GUARD = 0xEE };
enum order { RECEIVES_FIRST, SENDS_FIRST, INTERLEAVED, ORDERS };
enum reach { EXACT, HALF_WILD, WILD, REACHES };

typedef struct { int from, to, tag, len, is_taken; uint64_t key; } Message;
typedef struct { int source, tag, stride, room; unsigned char *bytes; } Receive;
typedef struct {
    MPI_Comm comm;
    /* `shared` runs alike on all ranks. */
    uint64_t shared, own;
    enum order order;
    int sends, receives;
    Message out[MOST], in[MOST];
    Receive posted[MOST];
    unsigned char *sent[MOST];
    /* The receives, and then the sends. */
    MPI_Request requests[2 * MOST];
    MPI_Status statuses[2 * MOST];
} Player;

static int rank, ranks;
static double seconds;
static MPI_Datatype spaced;
static _Atomic long messages;

static uint64_t next(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (*state ^ *state >> 29) * 0xBF58476D1CE4E5B9u >> 16;
}
static int below(uint64_t *state, int bound) { return next(state) % bound; }
static unsigned char byte_of(const Message *message, int at) { return (message->key >> at % 4 * 8) + at / 4 + at / 1021; }
static MPI_Datatype type_of(int stride) { return stride == 1 ? MPI_BYTE : spaced; }

/* Rounds differ in their sizes, in their number of messages, and in whether one rank is flooded. */
static void plan(Player *p) {
    static const int bounds[] = {1, 50, 50, 300, 300, 5000, 70000, LONGEST};
    int kinds = 2 + below(&p->shared, 7), count = 1 + below(&p->shared, below(&p->shared, 2) ? MOST : 2 * ranks) % MOST;
    int crowd = 1 + below(&p->shared, ranks), first = below(&p->shared, ranks);
    p->order = below(&p->shared, ORDERS), p->sends = p->receives = 0;
    for (int i = 0; i < count; i++) {
        Message m = {.from = below(&p->shared, ranks)};
        m.to = (first + below(&p->shared, crowd)) % ranks;
        m.tag = below(&p->shared, TAGS);
        m.len = below(&p->shared, bounds[below(&p->shared, kinds)]);
        m.key = next(&p->shared);
        if (m.from == rank) p->out[p->sends++] = m;
        if (m.to == rank) p->in[p->receives++] = m;
    }
}

/* Narrower receives go first, so that a wildcard never takes the message that another needs. */
static void choose_receives(Player *p) {
    int reach[MOST], room = 0, count = 0, wild_source = below(&p->own, 2);
    for (int i = 0; i < p->receives; i++) {
        reach[i] = below(&p->own, REACHES);
        if (p->in[i].len > room) room = p->in[i].len;
    }
    for (int level = EXACT; level < REACHES; level++) {
        int start = count;
        for (int i = 0; i < p->receives; i++) {
            if (reach[i] != level) continue;
            Receive r = {p->in[i].from, p->in[i].tag, below(&p->own, 5) ? 1 : 2, room};
            if (level == WILD || (level == HALF_WILD && wild_source)) r.source = MPI_ANY_SOURCE;
            if (level == WILD || (level == HALF_WILD && !wild_source)) r.tag = MPI_ANY_TAG;
            r.bytes = malloc(r.stride * room + 1);
            for (int j = 0; j < p->receives; j++) r.bytes[r.stride * p->in[j].len] = GUARD;
            int place = start + below(&p->own, ++count - start);
            p->posted[count - 1] = p->posted[place], p->posted[place] = r;
        }
    }
}

static void start_send(Player *p, int i) {
    Message *m = &p->out[i];
    MPI_Request *request = &p->requests[p->receives + i];
    int stride = below(&p->own, 5) ? 1 : 2;
    unsigned char *bytes = p->sent[i] = malloc(stride * m->len + 1);
    for (int at = 0; at < m->len; at++) bytes[at * stride] = byte_of(m, at);
    *request = MPI_REQUEST_NULL;
#define MESSAGE bytes, m->len, type_of(stride), m->to, m->tag, p->comm
    switch (below(&p->own, p->order == RECEIVES_FIRST ? 10 : 6)) {
    case 0: MPI_Issend(MESSAGE, request); break;
    case 1: MPI_Bsend(MESSAGE); break;
    case 2: MPI_Send_init(MESSAGE, request), MPI_Start(request); break;
    case 3: case 4: case 5: MPI_Isend(MESSAGE, request); break;
    case 6: MPI_Irsend(MESSAGE, request); break;
    case 7: MPI_Ssend(MESSAGE); break;
    default: MPI_Send(MESSAGE);
    }
    if (*request == MPI_REQUEST_NULL) memset(bytes, 0, stride * m->len);
}

static void start_receive(Player *p, int i) {
    Receive *r = &p->posted[i];
    MPI_Request *request = &p->requests[i];
    MPI_Message message;
    *request = MPI_REQUEST_NULL;
#define ROOM r->bytes, r->room, type_of(r->stride)
#define PATTERN r->source, r->tag, p->comm
    switch (below(&p->own, p->order == SENDS_FIRST ? 8 : 3)) {
    case 0: MPI_Recv_init(ROOM, PATTERN, request), MPI_Start(request); break;
    case 1: case 2: MPI_Irecv(ROOM, PATTERN, request); break;
    case 3: MPI_Mprobe(PATTERN, &message, MPI_STATUS_IGNORE), MPI_Imrecv(ROOM, &message, request); break;
    case 4: MPI_Probe(PATTERN, MPI_STATUS_IGNORE); /* fall through */
    default: MPI_Recv(ROOM, PATTERN, &p->statuses[i]);
    }
}

static void complete(Player *p) {
    int count = p->receives + p->sends, index, is_done = 0;
    MPI_Status statuses[2 * MOST], status;
    MPI_Request started[2 * MOST];
    memcpy(started, p->requests, count * sizeof *started);
    switch (below(&p->own, 4)) {
    case 0:
        while (MPI_Waitany(count, p->requests, &index, &status), index != MPI_UNDEFINED) statuses[index] = status;
        break;
    case 1:
        for (int i = count; i--;) MPI_Wait(&p->requests[i], &statuses[i]);
        break;
    case 2:
        for (int polls = 0; MPI_Testall(count, p->requests, &is_done, statuses), !is_done; polls++)
            if (polls > 1000) usleep(1000);
        break;
    default: MPI_Waitall(count, p->requests, statuses);
    }
    for (int i = 0; i < count; i++) {
        if (started[i] != MPI_REQUEST_NULL) p->statuses[i] = statuses[i];
        if (p->requests[i] != MPI_REQUEST_NULL) MPI_Request_free(&p->requests[i]);
    }
}

/* In the order of posting, each receive has the first message from its sender that it accepts. */
static void check(Player *p) {
    for (int i = 0, len; i < p->receives; i++) {
        Receive *r = &p->posted[i];
        MPI_Status *status = &p->statuses[i];
        Message *m = p->in, *end = m + p->receives;
        while (m < end && (m->is_taken || m->from != status->MPI_SOURCE || (r->tag != MPI_ANY_TAG && r->tag != m->tag))) m++;
        CHECK(m < end && (r->source == MPI_ANY_SOURCE || r->source == m->from));
        MPI_Get_count(status, MPI_BYTE, &len);
        CHECK(len == m->len && status->MPI_TAG == m->tag && r->bytes[r->stride * len] == GUARD);
        for (int at = 0; at < len; at++) CHECK(r->bytes[at * r->stride] == byte_of(m, at));
        m->is_taken = 1;
        free(r->bytes);
    }
    for (int i = 0; i < p->sends; i++) free(p->sent[i]);
    messages += p->receives;
}

static void *play(void *player) {
    Player *p = player;
    double end = MPI_Wtime() + seconds;
    for (int round = 0, goes_on = 1; goes_on; round++) {
        plan(p), choose_receives(p);
        int sent = 0, posted = 0;
        if (p->order == RECEIVES_FIRST) {
            while (posted < p->receives) start_receive(p, posted++);
            MPI_Barrier(p->comm);
        }
        while (sent < p->sends)
            if (p->order == INTERLEAVED && posted < p->receives && below(&p->own, 2)) start_receive(p, posted++);
            else start_send(p, sent++);
        while (posted < p->receives) start_receive(p, posted++);
        complete(p), check(p);
        goes_on = round < 20 || MPI_Wtime() < end;
        MPI_Allreduce(MPI_IN_PLACE, &goes_on, 1, MPI_INT, MPI_LOR, p->comm);
    }
    return NULL;
}

int main(int argc, char **argv) {
    int threads = atoi(argv[2]), level, buffered = 1 << 28;
    Player *players = calloc(threads, sizeof *players);
    pthread_t others[threads];
    seconds = atof(argv[1]);
    MPI_Init_thread(&argc, &argv, threads > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &ranks);
    MPI_Buffer_attach(malloc(buffered), buffered);
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &spaced), MPI_Type_commit(&spaced);
    for (int i = 0; i < threads; i++) {
        MPI_Comm_dup(WORLD, &players[i].comm);
        players[i].shared = (uint64_t)atoi(argv[3]) << 32 | i;
        players[i].own = next(&players[i].shared) + rank;
    }
    printf("pid %d\n", getpid());
    for (int i = 1; i < threads; i++) pthread_create(&others[i], NULL, play, &players[i]);
    play(players);
    for (int i = 1; i < threads; i++) pthread_join(others[i], NULL);
    printf("checked %ld\n", messages);
    return MPI_Finalize();
}
