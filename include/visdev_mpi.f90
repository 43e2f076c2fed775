! visdev for MPI programs in Fortran 2008: places the ranks of each node on its GPUs.
! SPDX-License-Identifier: MIT OR Apache-2.0
!
! This module is the Fortran counterpart of visdev_mpi.h, and is built on the module in visdev.f90. Compile this file
! after visdev.f90, with MPI's compiler, and link with -lvisdev. c_examples/halo.f90 is a complete program.
!
!     call gpus%open(stat=status)
!     plan = visdev_mpi_plan(MPI_COMM_WORLD, gpus)
!     own = plan%find(rank)
!     next = plan%find(rank + 1)
!     if (next%local_rank /= VISDEV_NONE) print *, plan%link(own%local_rank, next%local_rank)
!     key = visdev_mpi_topology_string(MPI_COMM_WORLD, plan, [1, 1, 1, 4])
!
! - Every function is collective over `comm`. `comm` is either a type(MPI_Comm) from mpi_f08, or an integer from
!   `use mpi` or mpif.h.
! - A function either succeeds on all ranks or fails on all ranks, so no rank is left waiting. If gpus%open() has failed
!   on a rank, that rank must still make the call. That is why the example passes `stat` to gpus%open().
! - As in visdev.f90, a failure sets the optional arguments `stat` and `errmsg`, or stops the program if `stat` is
!   absent. All ranks get the same `stat` and `errmsg`. The message names the lowest rank on which a failure
!   originated: "rank 3 on node07: no GPU is visible to pick from: CUDA_VISIBLE_DEVICES ...".
! - Errors in MPI itself go to the communicator's error handler, which by default aborts the job. If the handler
!   returns, the function fails with VISDEV_ERROR_MPI.
module visdev_mpi
    use mpi_f08
    use visdev
    implicit none
    private
    public :: visdev_mpi_plan, visdev_mpi_pick, visdev_mpi_topology_string, visdev_mpi_quda_topology_string

    ! An MPI call has failed.
    integer, parameter, public :: VISDEV_ERROR_MPI = -100

    ! visdev_mpi_plan(comm, gpus [, options]) places the ranks of `comm` on GPUs, and returns the picks of all the ranks
    ! on the caller's node. To get a rank's pick, including the caller's own, pass its rank in `comm` to plan%find().
    ! The plan must be closed.
    !
    ! The ranks on each node exchange their devices and CPUs, and are placed together even if each has a different mask.
    ! If ranks would have to share a device, the call fails with VISDEV_ERROR_REFUSED, unless "share=1" is given.
    interface visdev_mpi_plan
        module procedure node_plan, node_plan_integer_comm
    end interface

    ! visdev_mpi_pick(comm, gpus [, options]) places the ranks in the same way, but returns only the caller's own pick.
    interface visdev_mpi_pick
        module procedure own_pick, own_pick_integer_comm
    end interface

    ! visdev_mpi_topology_string(comm, plan, grid) returns rank 0's plan%topology_string(grid) on every rank, so that
    ! all ranks use one key for their tuning cache. Only rank 0 needs an open plan.
    !
    ! visdev_mpi_topology_string(comm, gpus, grid) is for a program that has no plan. Each rank on rank 0's node
    ! contributes the devices that `visdev run` gave it, or otherwise its whole list. If all the contributions are
    ! equal, the result is rank 0's gpus%topology_string(grid). If they differ, the string lists them by local rank. For
    ! example, four ranks with the masks 0, 5, 3 and 6 get ",topo=1x1x1x4,order=0:5:3:6". Only rank 0 needs an open
    ! list.
    interface visdev_mpi_topology_string
        module procedure plan_string, plan_string_integer_comm, list_string, list_string_integer_comm
    end interface

    ! visdev_mpi_quda_topology_string(comm, gpus, grid) returns rank 0's gpus%quda_topology_string(grid) on every rank,
    ! just as QUDA broadcasts its own string. Only rank 0 needs an open list.
    interface visdev_mpi_quda_topology_string
        module procedure quda_string, quda_string_integer_comm
    end interface

    ! A string of this length holds any topology string.
    integer, parameter :: STRING_CAPACITY = 256

    ! This rank's status and error message so far in a collective function. A rank that has failed still makes every MPI
    ! call, and `agree` then gives the same failure to all ranks.
    type :: error_state
        integer :: status = VISDEV_OK
        character(1024) :: message = ''
    end type

    type(error_state), parameter :: FAILED_MPI_CALL = error_state(VISDEV_ERROR_MPI, 'an MPI call has failed')

contains

    type(visdev_plan) function node_plan(comm, gpus, options, stat, errmsg) result(plan)
        type(MPI_Comm), intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        character(*), intent(in), optional :: options(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(error_state) :: state

        call place(comm, gpus, options, state, plan=plan)
        if (state%status /= VISDEV_OK) call plan%close()
        call visdev_report_(state%status, state%message, stat, errmsg)
    end function

    type(visdev_pick) function own_pick(comm, gpus, options, stat, errmsg) result(pick)
        type(MPI_Comm), intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        character(*), intent(in), optional :: options(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(error_state) :: state
        type(visdev_plan) :: no_plan
        integer :: ignored

        call place(comm, gpus, options, state, pick=pick)
        ! Get an empty pick by searching a plan that is not open.
        if (state%status /= VISDEV_OK) pick = no_plan%find(0, ignored)
        call visdev_report_(state%status, state%message, stat, errmsg)
    end function

    ! Places the ranks, and sets `pick` or `plan`, whichever is present.
    !
    ! 1. Each rank makes an offer, which is one line of text that describes its devices, CPUs and options.
    ! 2. The ranks on each node gather each other's offers. A rank that has failed sends an empty line.
    ! 3. Each rank computes the same placement from the offers.
    ! 4. All the ranks of `comm` agree on whether any of them has failed.
    subroutine place(comm, gpus, options, state, pick, plan)
        type(MPI_Comm), intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        character(*), intent(in), optional :: options(:)
        type(error_state), intent(out) :: state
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

        offer = gpus%offer(all_options(options, numbers, ''), state%status, state%message)
        call gather_lines(node, offer, offers, state, all_have_offered)
        call MPI_Comm_free(node)

        ! If another rank on the node has failed, skip the placement. `agree` then reports that rank's error.
        if (state%status == VISDEV_OK .and. all_have_offered) then
            offers = 'offers='//offers
            if (present(pick)) pick = gpus%pick(all_options(options, numbers, offers), state%status, state%message)
            if (present(plan)) then
                plan = gpus%plan(local_size, all_options(options, numbers, offers), state%status, state%message)
            end if
        end if
        call agree(comm, state)
    end subroutine

    ! Returns the caller's options, followed by the rank's `numbers` and then `offers`, which may be blank. Any "offers"
    ! option from the caller is dropped.
    function all_options(options, numbers, offers)
        character(*), intent(in), optional :: options(:)
        character(*), intent(in) :: numbers(:), offers
        character(:), allocatable :: all_options(:)
        integer :: user_count, width, i

        user_count = 0
        width = max(len(numbers), len(offers))
        if (present(options)) user_count = size(options)
        if (present(options)) width = max(width, len(options))
        allocate (character(width) :: all_options(user_count + size(numbers) + 1))
        do i = 1, user_count
            all_options(i) = options(i)
            if (index(options(i), 'offers=') == 1) all_options(i) = ''
        end do
        all_options(user_count + 1:user_count + size(numbers)) = numbers
        all_options(size(all_options)) = offers
    end function

    function plan_string(comm, plan, grid, stat, errmsg) result(string)
        type(MPI_Comm), intent(in) :: comm
        type(visdev_plan), intent(in) :: plan
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string
        type(error_state) :: state

        string = plan%topology_string(grid, state%status, state%message)
        call broadcast_string(comm, string, state)
        call visdev_report_(state%status, state%message, stat, errmsg)
    end function

    function list_string(comm, gpus, grid, stat, errmsg) result(string)
        type(MPI_Comm), intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string, orders
        type(error_state) :: state
        type(MPI_Comm) :: node

        string = ''
        call split_by_node(comm, node, state)
        if (state%status == VISDEV_OK) then
            call gather_lines(node, gpus%rank_order(), orders, state)
            call MPI_Comm_free(node)
            if (state%status == VISDEV_OK) then
                string = gpus%node_topology_string(orders, grid, state%status, state%message)
            end if
            call broadcast_string(comm, string, state)
        end if
        call visdev_report_(state%status, state%message, stat, errmsg)
    end function

    function quda_string(comm, gpus, grid, stat, errmsg) result(string)
        type(MPI_Comm), intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string
        type(error_state) :: state

        string = gpus%quda_topology_string(grid, state%status, state%message)
        call broadcast_string(comm, string, state)
        call visdev_report_(state%status, state%message, stat, errmsg)
    end function

    ! Replaces `string` with rank 0's string on every rank. If rank 0 has failed, every rank gets that failure and an
    ! empty string.
    subroutine broadcast_string(comm, string, state)
        type(MPI_Comm), intent(in) :: comm
        character(:), allocatable, intent(inout) :: string
        type(error_state), intent(inout) :: state
        character(STRING_CAPACITY) :: text
        integer :: rank, ierror

        text = string
        string = ''
        call MPI_Comm_rank(comm, rank, ierror)
        if (has_failed(ierror, state)) return
        ! Only rank 0's string is used, so ignore a failure to build the string on another rank.
        if (rank /= 0 .and. state%status /= VISDEV_ERROR_MPI) state%status = VISDEV_OK
        call agree(comm, state)
        if (state%status /= VISDEV_OK) return
        call MPI_Bcast(text, len(text), MPI_CHARACTER, 0, comm, ierror)
        if (.not. has_failed(ierror, state)) string = trim(text)
    end subroutine

    ! Turns a failure on any rank into a failure on all ranks. Every rank gets the status of the lowest rank that
    ! failed, and a message with that rank's number, host and cause.
    subroutine agree(comm, state)
        type(MPI_Comm), intent(in) :: comm
        type(error_state), intent(inout) :: state
        character(MPI_MAX_PROCESSOR_NAME) :: host
        character(len(state%message)) :: cause
        integer :: rank, rank_if_failed, lowest, length, ierror

        call MPI_Comm_rank(comm, rank)
        rank_if_failed = merge(rank, huge(rank), state%status /= VISDEV_OK)
        call MPI_Allreduce(rank_if_failed, lowest, 1, MPI_INTEGER, MPI_MIN, comm, ierror)
        if (has_failed(ierror, state)) return
        if (lowest == huge(rank)) return
        if (rank == lowest) then
            call MPI_Get_processor_name(host, length)
            cause = state%message
            write (state%message, '(a, i0, 4a)') 'rank ', rank, ' on ', host(:min(length, 64)), ': ', cause(:900)
        end if
        call MPI_Bcast(state%status, 1, MPI_INTEGER, lowest, comm, ierror)
        if (has_failed(ierror, state)) return
        call MPI_Bcast(state%message, len(state%message), MPI_CHARACTER, lowest, comm, ierror)
        if (ierror /= MPI_SUCCESS) state = FAILED_MPI_CALL
    end subroutine

    ! Creates a communicator of the ranks of `comm` that are on the caller's node, in the same order as in `comm`.
    subroutine split_by_node(comm, node, state)
        type(MPI_Comm), intent(in) :: comm
        type(MPI_Comm), intent(out) :: node
        type(error_state), intent(inout) :: state
        integer :: ierror

        call MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, node, ierror)
        if (ierror /= MPI_SUCCESS) state = FAILED_MPI_CALL
    end subroutine

    ! Gathers one line from each rank of `node`. Every rank gets all the lines, in rank order and separated by newlines.
    ! `none_is_empty` is set to whether every rank sent some text.
    subroutine gather_lines(node, line, lines, state, none_is_empty)
        type(MPI_Comm), intent(in) :: node
        character(*), intent(in) :: line
        character(:), allocatable, intent(out) :: lines
        type(error_state), intent(inout) :: state
        logical, intent(out), optional :: none_is_empty
        character, allocatable :: chars(:)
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
        allocate (chars(sum(lengths)))
        call MPI_Allgatherv(own, size(own), MPI_CHARACTER, chars, lengths, starts, MPI_CHARACTER, node, ierror)
        if (has_failed(ierror, state)) return
        lines = transfer(chars(:size(chars) - 1), repeat(' ', size(chars) - 1))
        if (present(none_is_empty)) none_is_empty = all(lengths > 1)
    end subroutine

    ! Returns whether an MPI call has failed, and records any failure in `state`.
    logical function has_failed(ierror, state)
        integer, intent(in) :: ierror
        type(error_state), intent(inout) :: state

        has_failed = ierror /= MPI_SUCCESS
        if (has_failed) state = FAILED_MPI_CALL
    end function

    ! The remaining functions take the integer communicators of `use mpi` and mpif.h.

    type(visdev_plan) function node_plan_integer_comm(comm, gpus, options, stat, errmsg) result(plan)
        integer, intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        character(*), intent(in), optional :: options(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        plan = node_plan(MPI_Comm(comm), gpus, options, stat, errmsg)
    end function

    type(visdev_pick) function own_pick_integer_comm(comm, gpus, options, stat, errmsg) result(pick)
        integer, intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        character(*), intent(in), optional :: options(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        pick = own_pick(MPI_Comm(comm), gpus, options, stat, errmsg)
    end function

    function plan_string_integer_comm(comm, plan, grid, stat, errmsg) result(string)
        integer, intent(in) :: comm
        type(visdev_plan), intent(in) :: plan
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string

        string = plan_string(MPI_Comm(comm), plan, grid, stat, errmsg)
    end function

    function list_string_integer_comm(comm, gpus, grid, stat, errmsg) result(string)
        integer, intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string

        string = list_string(MPI_Comm(comm), gpus, grid, stat, errmsg)
    end function

    function quda_string_integer_comm(comm, gpus, grid, stat, errmsg) result(string)
        integer, intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string

        string = quda_string(MPI_Comm(comm), gpus, grid, stat, errmsg)
    end function
end module visdev_mpi
