! What differs between Fortran and C. It uses the module if USE_MODULE is defined, and else mpif.h.
#define CHECK(condition) call require(condition, __LINE__)

module interface
#ifdef USE_MODULE
  use mpi
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer, parameter :: world = MPI_COMM_WORLD, word = MPI_ADDRESS_KIND
  integer(word), parameter :: large = 2_word**40 + 5
  integer :: rank, ranks, left, right, e
  integer :: calls = 0, seen = 0
contains
  subroutine require(holds, line)
    logical :: holds
    integer :: line, ignored
    if (holds) return
    print *, 'rank', rank, 'failed at line', line
    call MPI_Abort(world, 1, ignored)
  end subroutine

  subroutine append_digits(first, second, count, datatype)
    integer :: count, datatype, first(count), second(count)
    CHECK(datatype == MPI_INTEGER)
    second = first * 10**(int(log10(second + 0.5)) + 1) + second
  end subroutine

  subroutine copy(comm, key, state, old, new, flag, code)
    integer :: comm, key, code
    integer(word) :: state, old, new
    logical :: flag
    CHECK(comm == world .and. key == seen)
    new = old + state
    flag = .true.
    code = MPI_SUCCESS
  end subroutine

  subroutine delete(comm, key, value, state, code)
    integer :: comm, key, code
    integer(word) :: value, state
    CHECK(comm /= MPI_COMM_NULL .and. key == seen .and. state == large .and. value > large)
    calls = calls + 1
    code = MPI_SUCCESS
  end subroutine

  subroutine note_error(comm, code)
    integer :: comm, code, ignored
    CHECK(comm == world)
    call MPI_Error_class(code, seen, ignored)
  end subroutine

  subroutine query(state, status, code)
    integer(word) :: state
    integer :: status(MPI_STATUS_SIZE), code
    CHECK(state == large)
    status(MPI_TAG) = 17
    call MPI_Status_set_cancelled(status, .false., code)
    call MPI_Status_set_elements(status, MPI_INTEGER, 3, code)
  end subroutine

  subroutine release(state, code)
    integer(word) :: state
    integer :: code
    CHECK(state == large)
    state = 0
    calls = calls + 1
    code = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, is_complete, code)
    integer(word) :: state
    logical :: is_complete
    integer :: code
    CHECK(state == large .and. .not. is_complete)
    calls = calls + 10
    code = MPI_SUCCESS
  end subroutine
end module

program checks
  use interface
  use iso_c_binding
  implicit none
  integer :: provided
  logical :: flag

  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, e)
  call MPI_Initialized(flag, e)
  CHECK(flag .and. provided >= MPI_THREAD_FUNNELED)
  call MPI_Comm_rank(world, rank, e)
  call MPI_Comm_size(world, ranks, e)
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)
  call statuses
  call indices
  call in_place
  call bottom
  call strings
  call attributes
  call callbacks
  call topologies
  call memory
  call windows
  call MPI_Pcontrol(1)
  CHECK(MPI_Wtime() > 0 .and. MPI_Wtick() < 1)
  call MPI_Finalize(e)
  if (rank == 0) print '(a)', 'passed'

contains
  subroutine statuses
    integer :: status(MPI_STATUS_SIZE), both(MPI_STATUS_SIZE, 2), requests(2), count, i
    double precision, volatile :: sent(20000), got(20000)
    sent = [(rank + i, i = 1, 20000)]
    call MPI_Sendrecv(sent, 3, MPI_DOUBLE_PRECISION, right, 7, got, 9, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, 7, &
                      world, status, e)
    call MPI_Get_count(status, MPI_DOUBLE_PRECISION, count, e)
    CHECK(status(MPI_SOURCE) == left .and. status(MPI_TAG) == 7 .and. count == 3)
    call MPI_Isend(sent, 20000, MPI_DOUBLE_PRECISION, right, 8, world, requests(1), e)
    call MPI_Irecv(got, 20000, MPI_DOUBLE_PRECISION, left, MPI_ANY_TAG, world, requests(2), e)
    call MPI_Waitall(2, requests, both, e)
    CHECK(both(MPI_TAG, 2) == 8 .and. all(requests == MPI_REQUEST_NULL) .and. all(got == sent - rank + left))

    call MPI_Irecv(got, 1, MPI_DOUBLE_PRECISION, left, 9, world, requests(1), e)
    call MPI_Isend(sent, 1, MPI_DOUBLE_PRECISION, right, 9, world, requests(2), e)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
    call MPI_Sendrecv_replace(got, 1, MPI_DOUBLE_PRECISION, right, 9, left, 9, world, MPI_STATUS_IGNORE, e)
    CHECK(all(MPI_STATUS_IGNORE == 0) .and. all(MPI_STATUSES_IGNORE == 0))
  end subroutine

  subroutine indices
    integer :: requests(3), index, done, places(3), status(MPI_STATUS_SIZE)
    integer, volatile :: got
    requests = MPI_REQUEST_NULL
    call MPI_Waitany(3, requests, index, status, e)
    call MPI_Testsome(3, requests, done, places, MPI_STATUSES_IGNORE, e)
    CHECK(index == MPI_UNDEFINED .and. done == MPI_UNDEFINED)
    call MPI_Irecv(got, 1, MPI_INTEGER, rank, 0, world, requests(3), e)
    call MPI_Testany(3, requests, index, flag, status, e)
    CHECK(index == MPI_UNDEFINED .and. .not. flag)
    call MPI_Send(41, 1, MPI_INTEGER, rank, 0, world, e)
    call MPI_Waitany(3, requests, index, status, e)
    CHECK(index == 3 .and. got == 41)
    call MPI_Irecv(got, 1, MPI_INTEGER, rank, 0, world, requests(1), e)
    call MPI_Send(42, 1, MPI_INTEGER, rank, 0, world, e)
    call MPI_Waitsome(3, requests, done, places, MPI_STATUSES_IGNORE, e)
    CHECK(done == 1 .and. places(1) == 1 .and. got == 42)
  end subroutine

  subroutine in_place
    integer :: each(ranks), i, request
    integer, volatile :: later
    real :: pair(2)
    complex(kind(0d0)) :: total
    logical :: everyone
    total = cmplx(1, rank, kind(0d0))
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_DOUBLE_COMPLEX, MPI_SUM, world, e)
    CHECK(total == cmplx(ranks, ranks * (ranks - 1) / 2, kind(0d0)))
    pair = [real(-rank), real(rank)]
    call MPI_Allreduce(MPI_IN_PLACE, pair, 1, MPI_2REAL, MPI_MINLOC, world, e)
    CHECK(pair(2) == ranks - 1)
    call MPI_Allreduce(rank > 0, everyone, 1, MPI_LOGICAL, MPI_LAND, world, e)
    CHECK(.not. everyone)
    later = rank
    call MPI_Iallreduce(MPI_IN_PLACE, later, 1, MPI_INTEGER, MPI_MAX, world, request, e)
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    CHECK(later == ranks - 1)
    each(rank + 1) = 3 * rank
    call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, each, 1, MPI_INTEGER, world, e)
    CHECK(all(each == [(3 * i, i = 0, ranks - 1)]))
    i = -1
    if (rank == 0) call MPI_Scatter(each, 1, MPI_INTEGER, MPI_IN_PLACE, 1, MPI_INTEGER, 0, world, e)
    if (rank > 0) call MPI_Scatter(each, 1, MPI_INTEGER, i, 1, MPI_INTEGER, 0, world, e)
    CHECK(MPI_IN_PLACE == 0 .and. (rank == 0 .or. i == 3 * rank))
    each = rank
    call MPI_Alltoallw(MPI_IN_PLACE, each, each, each, each, [(1, i = 1, ranks)], [(4 * i, i = 0, ranks - 1)], &
                       [(MPI_INTEGER, i = 1, ranks)], world, e)
    CHECK(all(each == [(i, i = 0, ranks - 1)]))
  end subroutine

  subroutine bottom
    integer, volatile :: number
    character(5), volatile :: text
    integer(word) :: places(2)
    integer :: both
    number = rank + 5
    text = merge('hello', 'other', rank == 0)
    call MPI_Get_address(number, places(1), e)
    call MPI_Get_address(text, places(2), e)
#ifdef USE_MODULE
    CHECK(MPI_Aint_add(places(1), MPI_Aint_diff(places(2), places(1))) == places(2))
#endif
    call MPI_Type_create_struct(2, [1, 5], places, [MPI_INTEGER, MPI_CHARACTER], both, e)
    call MPI_Type_commit(both, e)
    call MPI_Bcast(MPI_BOTTOM, 1, both, 0, world, e)
    CHECK(number == 5 .and. text == 'hello')
    number = rank
    call MPI_Sendrecv_replace(MPI_BOTTOM, 1, both, right, 0, left, 0, world, MPI_STATUS_IGNORE, e)
    CHECK(number == left)
    call MPI_Type_free(both, e)
  end subroutine

  subroutine strings
    character(MPI_MAX_OBJECT_NAME) :: name
    character(MPI_MAX_ERROR_STRING) :: message
    character(8) :: short
    integer :: length, info, class
    name = repeat('x', len(name))
    call MPI_Comm_set_name(world, ' two words   ', e)
    call MPI_Comm_get_name(world, name, length, e)
    CHECK(name(length - 8:) == 'two words' .and. length == len_trim(name))
    call MPI_Add_error_class(class, e)
    call MPI_Add_error_string(class, 'ours  ', e)
    call MPI_Error_string(class, message, length, e)
    CHECK(message == 'ours' .and. length == 4)

    call MPI_Info_create(info, e)
    call MPI_Info_set(info, '  key ', '  a long value  ', e)
    call MPI_Info_get_nthkey(info, 0, short, e)
    call MPI_Info_get_valuelen(info, 'key', length, flag, e)
    CHECK(short == 'key' .and. length == 12 .and. flag)
    call MPI_Info_get(info, 'key   ', len(short), short, flag, e)
    CHECK(short == 'a long v' .and. flag)
    call MPI_Info_get(info, 'absent', len(short), short, flag, e)
    CHECK(short == 'a long v' .and. .not. flag)
    call MPI_Info_free(info, e)
    CHECK(info == MPI_INFO_NULL)
  end subroutine

  subroutine attributes
    integer(word) :: value
    integer :: key, twin
    call MPI_Comm_get_attr(world, MPI_TAG_UB, value, flag, e)
    CHECK(flag .and. value >= 32767 .and. value <= huge(0))
    calls = 0
    call MPI_Comm_create_keyval(copy, delete, seen, large, e)
    call MPI_Comm_set_attr(world, seen, large + 1, e)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_word, e)
    call MPI_Comm_set_attr(world, key, -large, e)
    call MPI_Comm_dup(world, twin, e)
    call MPI_Comm_get_attr(twin, seen, value, flag, e)
    CHECK(flag .and. value == 2 * large + 1)
    call MPI_Comm_get_attr(twin, key, value, flag, e)
    CHECK(flag .and. value == -large)
    call MPI_Comm_free(twin, e)
    call MPI_Comm_delete_attr(world, seen, e)
    CHECK(calls == 2)
    call MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, key, 0_word, e)
    call MPI_Type_set_attr(MPI_REAL, key, large, e)
    call MPI_Type_dup(MPI_REAL, twin, e)
    call MPI_Type_get_attr(twin, key, value, flag, e)
    CHECK(.not. flag)
  end subroutine

  subroutine callbacks
    integer(word), volatile :: kept
    integer :: op, digits, handler, request, status(MPI_STATUS_SIZE), count, i
    call MPI_Op_create(append_digits, .false., op, e)
    call MPI_Allreduce(rank + 1, digits, 1, MPI_INTEGER, op, world, e)
    CHECK(digits == sum([(i * 10**(ranks - i), i = 1, ranks)]))
    call MPI_Op_free(op, e)

    call MPI_Comm_create_errhandler(note_error, handler, e)
    call MPI_Comm_set_errhandler(world, handler, e)
    call MPI_Send(digits, 1, MPI_INTEGER, ranks, 0, world, e)
    CHECK(e /= MPI_SUCCESS .and. seen == MPI_ERR_RANK)
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_ARE_FATAL, e)

    calls = 0
    kept = large
    call MPI_Grequest_start(query, release, cancel, kept, request, e)
    call MPI_Cancel(request, e)
    call MPI_Grequest_complete(request, e)
    call MPI_Wait(request, status, e)
    call MPI_Get_count(status, MPI_INTEGER, count, e)
    CHECK(calls == 11 .and. count == 3 .and. status(MPI_TAG) == 17 .and. kept == 0)
  end subroutine

  subroutine topologies
    integer :: grid, graph, dims(2), place(2), sources, targets, got
    logical :: periodic(2)
    call MPI_Cart_create(world, 2, [ranks, 1], [.true., .false.], .false., grid, e)
    call MPI_Cart_get(grid, 2, dims, periodic, place, e)
    CHECK(periodic(1) .and. .not. periodic(2) .and. place(1) == rank)
    call MPI_Dist_graph_create_adjacent(world, 1, [left], MPI_UNWEIGHTED, 1, [right], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., graph, e)
    call MPI_Dist_graph_neighbors_count(graph, sources, targets, flag, e)
    call MPI_Neighbor_allgather(rank, 1, MPI_INTEGER, got, 1, MPI_INTEGER, graph, e)
    CHECK(sources == 1 .and. .not. flag .and. got == left)
  end subroutine

  subroutine memory
    type(c_ptr) :: address
    real, pointer :: room(:)
    integer :: bytes, ignored(2)
    call MPI_Alloc_mem(4000_word, MPI_INFO_NULL, address, e)
    call c_f_pointer(address, room, [1000])
    call MPI_Buffer_attach(room, 4000, e)
    call MPI_Bsend(rank, 1, MPI_INTEGER, right, 0, world, e)
    call MPI_Recv(bytes, 1, MPI_INTEGER, left, 0, world, MPI_STATUS_IGNORE, e)
    CHECK(bytes == left)
    call MPI_Buffer_detach(ignored, bytes, e)
    CHECK(bytes == 4000)
    call MPI_Free_mem(room, e)
#ifdef USE_MODULE
    call MPI_Sizeof(1d0, bytes, e)
    if (.not. MPI_ASYNC_PROTECTS_NONBLOCKING) call MPI_F_sync_reg(bytes)
    CHECK(bytes == 8)
    call MPI_Sizeof([1_2, 2_2], bytes, e)
    CHECK(bytes == 2)
#endif
  end subroutine

  subroutine windows
    type(c_ptr) :: address
    integer, pointer, volatile :: cells(:)
    integer(word) :: value
    integer :: window
    call MPI_Win_allocate(8_word, 4, MPI_INFO_NULL, world, address, window, e)
    call c_f_pointer(address, cells, [2])
    call MPI_Win_get_attr(window, MPI_WIN_SIZE, value, flag, e)
    CHECK(flag .and. value == 8)
    call MPI_Win_get_attr(window, MPI_WIN_BASE, value, flag, e)
    CHECK(flag .and. value == transfer(address, value))
    cells = 0
    call MPI_Win_fence(MPI_MODE_NOPRECEDE, window, e)
    call MPI_Put(rank, 1, MPI_INTEGER, right, 1_word, 1, MPI_INTEGER, window, e)
    call MPI_Accumulate(ranks, 1, MPI_INTEGER, 0, 0_word, 1, MPI_INTEGER, MPI_SUM, window, e)
    call MPI_Win_fence(MPI_MODE_NOSUCCEED, window, e)
    CHECK(cells(2) == left .and. cells(1) == merge(ranks**2, 0, rank == 0))
    call MPI_Win_free(window, e)
  end subroutine
end program
