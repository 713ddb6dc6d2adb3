/* What the C tests share. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define CHECK(holds) ((holds) ? (void)0 : fail(__FILE__, __LINE__, #holds))

static inline void fail(const char *file, int line, const char *what) {
    fprintf(stderr, "%s:%d: %s\n", file, line, what);
    exit(3);
}

static inline int class_of(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

/* Stays out of MPI until another rank, or the test, makes the file. */
static inline void await_file(const char *name) {
    while (access(name, F_OK)) usleep(1000);
}

typedef struct { const char *name; void (*run)(void); } Case;
#define CASE(name) {#name, name}

/* `cases` ends with an empty one. */
static inline void run_case(const char *name, const Case *cases) {
    while (cases->name && strcmp(cases->name, name)) cases++;
    CHECK(cases->name);
    cases->run();
}
