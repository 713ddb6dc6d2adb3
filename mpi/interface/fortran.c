/* libmpifort.so.12: what the derived Fortran entry points need, and the few that cannot be derived.
 * They call the C functions through the dynamic linker, so that a C profiler sees Fortran too. */
#include <alloca.h>
#include <stdlib.h>
#include <string.h>

#include "mpi.h"

/* The common blocks of mpif.h. A program's own copies take the place of these. */
#define COMMON __attribute__((aligned(32)))
COMMON struct { int bottom, in_place, status_ignore[MPI_F_STATUS_SIZE]; } mpipriv1_;
COMMON struct { int statuses_ignore[MPI_F_STATUS_SIZE], errcodes_ignore; } mpipriv2_;
COMMON char mpiprivc_[2];
COMMON int mpifcmb5_, mpifcmb9_;

__attribute__((constructor)) static void share_ignore_values(void) {
    MPI_F_STATUS_IGNORE = mpipriv1_.status_ignore;
    MPI_F_STATUSES_IGNORE = mpipriv2_.statuses_ignore;
}

static void *data_of(void *address) {
    return address == &mpipriv1_.bottom ? MPI_BOTTOM : address == &mpipriv1_.in_place ? MPI_IN_PLACE : address;
}

static MPI_Status *status_of(void *address) {
    int ignored = address == mpipriv1_.status_ignore || address == mpipriv2_.statuses_ignore;
    return ignored ? MPI_STATUS_IGNORE : address;
}

static int *weights_of(void *address) {
    return address == &mpifcmb5_ ? MPI_UNWEIGHTED : address == &mpifcmb9_ ? MPI_WEIGHTS_EMPTY : address;
}

static void count_from_one(int *indices, int count) {
    for (int i = 0; i < count; i++)
        if (indices[i] != MPI_UNDEFINED) indices[i]++;
}

/* Null if there is no memory, which the call then reports. */
static MPI_Aint *widen(const int *narrow, int count) {
    MPI_Aint *wide = count > 0 ? malloc(count * sizeof *wide) : 0;
    for (int i = 0; wide && i < count; i++) wide[i] = narrow[i];
    return wide;
}

static char *terminate(char *copy, const char *text, size_t length) {
    while (length && text[length - 1] == ' ') length--;
    memcpy(copy, text, length);
    copy[length] = 0;
    return copy;
}

static void pad(char *text, size_t length, const char *from) {
    size_t used = strnlen(from, length);
    memcpy(text, from, used);
    memset(text + used, ' ', length - used);
}

#define TEXT(text) ({ char *copy = alloca(text##_length + 1); terminate(copy, text, text##_length); })
/* Keys and values of info objects lose their leading blanks too. */
#define STRIPPED(text) ({ char *whole = TEXT(text); whole + strspn(whole, " "); })
/* Room for the longest result. It starts as the old text, which a call may leave as it is. */
#define TEXT_OUT(text) \
    ({ char *copy = alloca(text##_length + MPI_MAX_LIBRARY_VERSION_STRING); terminate(copy, text, text##_length); })

#define ALIAS(name, original) extern __typeof__(original) name __attribute__((alias(#original)));
/* For -fsecond-underscore. Other spellings rename the common blocks too, and so had better not link. */
#define SPELLINGS(name) ALIAS(name##__, name##_)

#include "fortran_entries.c"

/* Pcontrol has no error code, and Fortran's buflen does not count a terminator. F_sync_reg need only be a call that
 * the compiler cannot see into. */
#define BY_HAND(fortran, c)                                                                                   \
    void fortran##pcontrol_(int *level) { c##Pcontrol(*level); }                                              \
    void fortran##info_get_string_(MPI_Info *info, char *key, int *buflen, char *value, int *flag,            \
                                   int *ierror, size_t key_length, size_t value_length) {                     \
        char *value_c = TEXT_OUT(value);                                                                      \
        int room = *buflen > 0 ? *buflen + 1 : *buflen;                                                       \
        *ierror = c##Info_get_string(*info, STRIPPED(key), &room, value_c, flag);                             \
        if (*ierror == MPI_SUCCESS && *flag) *buflen = room - 1;                                              \
        pad(value, value_length, value_c);                                                                    \
    }                                                                                                         \
    void fortran##f_sync_reg_(void *buf) {}                                                                   \
    SPELLINGS(fortran##pcontrol) SPELLINGS(fortran##info_get_string) SPELLINGS(fortran##f_sync_reg)
BY_HAND(mpi_, MPI_)
BY_HAND(pmpi_, PMPI_)

/* The library hands every attribute callback address-sized values, MPI-1's too. */
#define CALLBACKS(prefix)                                                                                     \
    void prefix##dup_fn_(int *object, int *keyval, MPI_Aint *state, MPI_Aint *in, MPI_Aint *out, int *flag,   \
                         int *ierror) { *out = *in, *flag = 1, *ierror = MPI_SUCCESS; }                       \
    void prefix##null_copy_fn_(int *object, int *keyval, MPI_Aint *state, MPI_Aint *in, MPI_Aint *out,        \
                               int *flag, int *ierror) { *flag = 0, *ierror = MPI_SUCCESS; }                  \
    void prefix##null_delete_fn_(int *object, int *keyval, MPI_Aint *value, MPI_Aint *state, int *ierror) {   \
        *ierror = MPI_SUCCESS;                                                                                \
    }                                                                                                         \
    SPELLINGS(prefix##dup_fn) SPELLINGS(prefix##null_copy_fn) SPELLINGS(prefix##null_delete_fn)
CALLBACKS(mpi_)
CALLBACKS(mpi_comm_)
CALLBACKS(mpi_type_)
CALLBACKS(mpi_win_)

#define SIZEOF(name, bytes) \
    void limpid_sizeof_##name##_##bytes##_(void *x, int *size, int *ierror) { *size = bytes, *ierror = MPI_SUCCESS; }
SIZEOF(integer, 1) SIZEOF(integer, 2) SIZEOF(integer, 4) SIZEOF(integer, 8) SIZEOF(integer, 16)
SIZEOF(real, 4) SIZEOF(real, 8) SIZEOF(real, 16) SIZEOF(complex, 8) SIZEOF(complex, 16) SIZEOF(complex, 32)
SIZEOF(logical, 4) SIZEOF(character, 1)

/* The same, for a scalar and for a vector, as the modules of MPICH 4 and 5 name them. */
#define MPICH_SIZEOF(suffix, original)                                                                        \
    ALIAS(__mpi_sizeofs_MOD_mpi_sizeof_##suffix, limpid_sizeof_##original##_)                                 \
    ALIAS(__mpi_sizeofs_MOD_mpi_sizeof_##suffix##v, limpid_sizeof_##original##_)
MPICH_SIZEOF(i1, integer_1) MPICH_SIZEOF(i2, integer_2) MPICH_SIZEOF(i8, integer_8)
MPICH_SIZEOF(i, integer_4) MPICH_SIZEOF(i4, integer_4) MPICH_SIZEOF(l, logical_4) MPICH_SIZEOF(l4, logical_4)
MPICH_SIZEOF(r, real_4) MPICH_SIZEOF(r4, real_4) MPICH_SIZEOF(d, real_8) MPICH_SIZEOF(r8, real_8)
MPICH_SIZEOF(cx, complex_8) MPICH_SIZEOF(cx8, complex_8) MPICH_SIZEOF(cx16, complex_16)
MPICH_SIZEOF(ch, character_1) MPICH_SIZEOF(ch1, character_1)

/* The standard has this compared with, and never called. */
void mpi_conversion_fn_null_(void) { abort(); }
