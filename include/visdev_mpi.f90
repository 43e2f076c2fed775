! visdev for MPI programs in Fortran 2008. Compile this file after visdev.f90, with MPI's compiler, and link -lvisdev.
! SPDX-License-Identifier: MIT OR Apache-2.0
!
!     call gpus%open(stat=status)
!     plan = visdev_mpi_plan(MPI_COMM_WORLD, gpus)
!     own = plan%find(rank)
!     next = plan%find(rank + 1)
!     if (next%local_rank /= VISDEV_NONE) print *, plan%link(own%local_rank, next%local_rank)
!     key = visdev_mpi_topology_string(MPI_COMM_WORLD, plan, [1, 1, 1, 4])
!
! - Every function is collective over `comm`, which is mpi_f08's type or the integer of `use mpi` and mpif.h.
! - A function fails on all ranks or on none, so no rank is left waiting. A rank whose list did not open must still call
!   the function. A failure sets `stat` and `errmsg` or stops the program, as in visdev.f90.
! - After a failure every rank has the same `stat` and the same `errmsg`, which names the lowest rank that has a cause
!   of its own: "rank 3 on node07: no GPU is visible to pick from: CUDA_VISIBLE_DEVICES ...".
! - MPI's own errors go to the communicator's error handler, which by default ends the job. If the handler returns, the
!   function fails with VISDEV_ERROR_MPI.
module visdev_mpi
    use mpi_f08
    use visdev
    implicit none
    private
    public :: visdev_mpi_plan, visdev_mpi_pick, visdev_mpi_topology_string, visdev_mpi_quda_topology_string

    ! An MPI call has failed.
    integer, parameter, public :: VISDEV_ERROR_MPI = -100

    ! visdev_mpi_plan(comm, gpus [, options]) places the ranks of `comm`, and gives each rank the picks of all those on
    ! its own node. plan%find() takes ranks of `comm`, and gives the caller's own pick too. The plan must be closed.
    !
    ! The ranks of each node exchange their devices and CPUs, and are placed together whatever masks each was given.
    ! Without "share=1", sharing that cannot be avoided is VISDEV_ERROR_REFUSED.
    interface visdev_mpi_plan
        module procedure node_plan, node_plan_by_integer
    end interface

    ! visdev_mpi_pick(comm, gpus [, options]) places the ranks in the same way, but gives only the caller's own pick.
    interface visdev_mpi_pick
        module procedure own_pick, own_pick_by_integer
    end interface

    ! visdev_mpi_topology_string(comm, plan, grid) is rank 0's plan%topology_string(grid) on every rank, so that all
    ! ranks share one tuning key. Only rank 0 needs an open plan.
    !
    ! visdev_mpi_topology_string(comm, gpus, grid) is for a program that has no plan. Each rank of rank 0's node
    ! contributes the devices that `visdev run` gave it, or else its whole list. If all contribute the same, the result
    ! is rank 0's gpus%topology_string(grid). Otherwise the order lists the contributions by local rank, so that four
    ! ranks with the masks 0, 5, 3 and 6 get ",topo=1x1x1x4,order=0:5:3:6". Only rank 0 needs an open list.
    interface visdev_mpi_topology_string
        module procedure plan_string, plan_string_by_integer, list_string, list_string_by_integer
    end interface

    ! visdev_mpi_quda_topology_string(comm, gpus, grid) is rank 0's gpus%quda_topology_string(grid) on every rank, as
    ! QUDA broadcasts it. Only rank 0 needs an open list.
    interface visdev_mpi_quda_topology_string
        module procedure quda_string, quda_string_by_integer
    end interface

    ! Every topology string fits in this.
    integer, parameter :: LONGEST_STRING = 256

    ! How a collective function has gone so far on this rank. A rank that has failed still takes part in every MPI call,
    ! and `agree` then gives one failure to all ranks.
    type :: outcome
        integer :: status = VISDEV_OK
        character(1024) :: sentence = ''
    end type

    type(outcome), parameter :: FAILURE_OF_MPI = outcome(VISDEV_ERROR_MPI, 'an MPI call has failed')

contains

    type(visdev_plan) function node_plan(comm, gpus, options, stat, errmsg) result(plan)
        type(MPI_Comm), intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        character(*), intent(in), optional :: options(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(outcome) :: state

        call place(comm, gpus, options, state, plan=plan)
        if (state%status /= VISDEV_OK) call plan%close()
        call visdev_report_(state%status, state%sentence, stat, errmsg)
    end function

    type(visdev_pick) function own_pick(comm, gpus, options, stat, errmsg) result(pick)
        type(MPI_Comm), intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        character(*), intent(in), optional :: options(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(outcome) :: state
        type(visdev_plan) :: no_plan
        integer :: ignored

        call place(comm, gpus, options, state, pick=pick)
        ! A plan that is not open gives the empty pick, in which every fact is absent.
        if (state%status /= VISDEV_OK) pick = no_plan%find(0, ignored)
        call visdev_report_(state%status, state%sentence, stat, errmsg)
    end function

    ! Exchanges the offers of each node's ranks, and makes `pick` or `plan`, whichever is present.
    subroutine place(comm, gpus, options, state, pick, plan)
        type(MPI_Comm), intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        character(*), intent(in), optional :: options(:)
        type(outcome), intent(out) :: state
        type(visdev_pick), intent(inout), optional :: pick
        type(visdev_plan), intent(inout), optional :: plan
        type(MPI_Comm) :: node
        character(:), allocatable :: offer, offers
        character(32) :: numbers(3)
        integer :: rank, local_rank, local_size
        logical :: all_have_offered

        call split_by_node(comm, node, state)
        if (state%status /= VISDEV_OK) return
        call MPI_Comm_rank(comm, rank)
        call MPI_Comm_rank(node, local_rank)
        call MPI_Comm_size(node, local_size)
        write (numbers, '(a, i0)') 'comm-rank=', rank, 'local-rank=', local_rank, 'local-size=', local_size

        offer = gpus%offer(joined(options, numbers, ''), state%status, state%sentence)
        call gather_lines(node, offer, offers, state, all_have_offered)
        call MPI_Comm_free(node)

        ! If another rank of the node has failed, this rank has no cause of its own, and learns the other's in `agree`.
        if (state%status == VISDEV_OK .and. all_have_offered) then
            offers = 'offers='//offers
            if (present(pick)) pick = gpus%pick(joined(options, numbers, offers), state%status, state%sentence)
            if (present(plan)) then
                plan = gpus%plan(local_size, joined(options, numbers, offers), state%status, state%sentence)
            end if
        end if
        call agree(comm, state)
    end subroutine

    ! The caller's options, followed by those that MPI decides: the rank's `numbers` and the `offers`, if there are any.
    function joined(options, numbers, offers)
        character(*), intent(in), optional :: options(:)
        character(*), intent(in) :: numbers(:), offers
        character(:), allocatable :: joined(:)
        integer :: given, width, at

        given = 0
        width = max(len(numbers), len(offers))
        if (present(options)) given = size(options)
        if (present(options)) width = max(width, len(options))
        allocate (character(width) :: joined(given + size(numbers) + 1))
        do at = 1, given
            joined(at) = options(at)
            if (index(options(at), 'offers=') == 1) joined(at) = ''
        end do
        joined(given + 1:given + size(numbers)) = numbers
        joined(size(joined)) = offers
    end function

    function plan_string(comm, plan, grid, stat, errmsg) result(string)
        type(MPI_Comm), intent(in) :: comm
        type(visdev_plan), intent(in) :: plan
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string
        type(outcome) :: state

        string = plan%topology_string(grid, state%status, state%sentence)
        call take_from_rank_0(comm, string, state)
        call visdev_report_(state%status, state%sentence, stat, errmsg)
    end function

    function list_string(comm, gpus, grid, stat, errmsg) result(string)
        type(MPI_Comm), intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string, orders
        type(outcome) :: state
        type(MPI_Comm) :: node

        string = ''
        call split_by_node(comm, node, state)
        if (state%status == VISDEV_OK) then
            call gather_lines(node, gpus%rank_order(), orders, state)
            call MPI_Comm_free(node)
            if (state%status == VISDEV_OK) then
                string = gpus%node_topology_string(orders, grid, state%status, state%sentence)
            end if
            call take_from_rank_0(comm, string, state)
        end if
        call visdev_report_(state%status, state%sentence, stat, errmsg)
    end function

    function quda_string(comm, gpus, grid, stat, errmsg) result(string)
        type(MPI_Comm), intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string
        type(outcome) :: state

        string = gpus%quda_topology_string(grid, state%status, state%sentence)
        call take_from_rank_0(comm, string, state)
        call visdev_report_(state%status, state%sentence, stat, errmsg)
    end function

    ! Gives every rank the string of rank 0, or else the failure of rank 0 and an empty string.
    subroutine take_from_rank_0(comm, string, state)
        type(MPI_Comm), intent(in) :: comm
        character(:), allocatable, intent(inout) :: string
        type(outcome), intent(inout) :: state
        character(LONGEST_STRING) :: text
        integer :: rank, ierror

        text = string
        string = ''
        call MPI_Comm_rank(comm, rank, ierror)
        if (has_failed(ierror, state)) return
        ! It does not matter whether another rank could make a string of its own.
        if (rank /= 0 .and. state%status /= VISDEV_ERROR_MPI) state%status = VISDEV_OK
        call agree(comm, state)
        if (state%status /= VISDEV_OK) return
        call MPI_Bcast(text, len(text), MPI_CHARACTER, 0, comm, ierror)
        if (.not. has_failed(ierror, state)) string = trim(text)
    end subroutine

    ! If any rank has failed, gives every rank the status of the lowest such rank, with its number, host and cause.
    subroutine agree(comm, state)
        type(MPI_Comm), intent(in) :: comm
        type(outcome), intent(inout) :: state
        character(MPI_MAX_PROCESSOR_NAME) :: host
        character(len(state%sentence)) :: cause
        integer :: rank, own, lowest, length, ierror

        call MPI_Comm_rank(comm, rank)
        own = merge(rank, huge(rank), state%status /= VISDEV_OK)
        call MPI_Allreduce(own, lowest, 1, MPI_INTEGER, MPI_MIN, comm, ierror)
        if (has_failed(ierror, state)) return
        if (lowest == huge(rank)) return
        if (rank == lowest) then
            call MPI_Get_processor_name(host, length)
            cause = state%sentence
            write (state%sentence, '(a, i0, 4a)') 'rank ', rank, ' on ', host(:min(length, 64)), ': ', cause(:900)
        end if
        call MPI_Bcast(state%status, 1, MPI_INTEGER, lowest, comm, ierror)
        if (has_failed(ierror, state)) return
        call MPI_Bcast(state%sentence, len(state%sentence), MPI_CHARACTER, lowest, comm, ierror)
        if (ierror /= MPI_SUCCESS) state = FAILURE_OF_MPI
    end subroutine

    ! The ranks of `comm` on the caller's node, in the order that they have in `comm`.
    subroutine split_by_node(comm, node, state)
        type(MPI_Comm), intent(in) :: comm
        type(MPI_Comm), intent(out) :: node
        type(outcome), intent(inout) :: state
        integer :: ierror

        call MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, node, ierror)
        if (ierror /= MPI_SUCCESS) state = FAILURE_OF_MPI
    end subroutine

    ! Gives every rank of `node` all the ranks' lines, in order and separated by line ends.
    subroutine gather_lines(node, line, lines, state, none_is_empty)
        type(MPI_Comm), intent(in) :: node
        character(*), intent(in) :: line
        character(:), allocatable, intent(out) :: lines
        type(outcome), intent(inout) :: state
        logical, intent(out), optional :: none_is_empty
        character, allocatable :: letters(:)
        character :: own(len(line) + 1)
        integer, allocatable :: lengths(:), starts(:)
        integer :: ranks, rank, ierror

        lines = ''
        if (present(none_is_empty)) none_is_empty = .false.
        call MPI_Comm_size(node, ranks)
        allocate (lengths(ranks), starts(ranks))
        own = transfer(line//new_line('a'), own)
        call MPI_Allgather([size(own)], 1, MPI_INTEGER, lengths, 1, MPI_INTEGER, node, ierror)
        if (has_failed(ierror, state)) return
        starts(:) = [(sum(lengths(:rank - 1)), rank=1, ranks)]
        allocate (letters(sum(lengths)))
        call MPI_Allgatherv(own, size(own), MPI_CHARACTER, letters, lengths, starts, MPI_CHARACTER, node, ierror)
        if (has_failed(ierror, state)) return
        lines = transfer(letters(:size(letters) - 1), repeat(' ', size(letters) - 1))
        if (present(none_is_empty)) none_is_empty = all(lengths > 1)
    end subroutine

    ! Whether an MPI call has failed. If so, that becomes this rank's failure.
    logical function has_failed(ierror, state)
        integer, intent(in) :: ierror
        type(outcome), intent(inout) :: state

        has_failed = ierror /= MPI_SUCCESS
        if (has_failed) state = FAILURE_OF_MPI
    end function

    ! The remaining functions take the integer communicators of `use mpi` and mpif.h.

    type(visdev_plan) function node_plan_by_integer(comm, gpus, options, stat, errmsg) result(plan)
        integer, intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        character(*), intent(in), optional :: options(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        plan = node_plan(MPI_Comm(comm), gpus, options, stat, errmsg)
    end function

    type(visdev_pick) function own_pick_by_integer(comm, gpus, options, stat, errmsg) result(pick)
        integer, intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        character(*), intent(in), optional :: options(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        pick = own_pick(MPI_Comm(comm), gpus, options, stat, errmsg)
    end function

    function plan_string_by_integer(comm, plan, grid, stat, errmsg) result(string)
        integer, intent(in) :: comm
        type(visdev_plan), intent(in) :: plan
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string

        string = plan_string(MPI_Comm(comm), plan, grid, stat, errmsg)
    end function

    function list_string_by_integer(comm, gpus, grid, stat, errmsg) result(string)
        integer, intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string

        string = list_string(MPI_Comm(comm), gpus, grid, stat, errmsg)
    end function

    function quda_string_by_integer(comm, gpus, grid, stat, errmsg) result(string)
        integer, intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string

        string = quda_string(MPI_Comm(comm), gpus, grid, stat, errmsg)
    end function
end module visdev_mpi
