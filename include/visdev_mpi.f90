! visdev for MPI programs in Fortran 2008. Compile this file after visdev.f90, with MPI's compiler, and link -lvisdev.
! SPDX-License-Identifier: MIT OR Apache-2.0
!
!     call gpus%open()
!     pick = visdev_mpi_pick(MPI_COMM_WORLD, gpus)
!
! - Every function is collective over `comm`, which is mpi_f08's type or the integer of `use mpi` and mpif.h.
! - A failure comes on all ranks or on none, and sets `stat` and `errmsg` or stops the program, as in visdev.f90.
!   MPI's own errors go to the communicator's error handler, which by default ends the job.
module visdev_mpi
    use, intrinsic :: iso_fortran_env, only: error_unit
    use mpi_f08
    use visdev
    implicit none
    private
    public :: visdev_mpi_pick, visdev_mpi_topology_string, visdev_mpi_quda_topology_string

    ! visdev_mpi_pick(comm, gpus [, options]) is gpus%pick(options), with the local rank from MPI itself.
    !
    ! The ranks of each node exchange their devices and CPUs, and are placed together whatever masks each was given.
    ! Without "share=1", sharing that cannot be avoided is VISDEV_ERROR_REFUSED. A rank whose list did not open must
    ! still call it, so that none is left waiting.
    interface visdev_mpi_pick
        module procedure pick_together, pick_together_by_integer
    end interface

    ! visdev_mpi_topology_string(comm, gpus, grid) is rank 0's string on every rank, so that all share one tuning key.
    ! Only rank 0 needs an open list.
    interface visdev_mpi_topology_string
        module procedure own_string, own_string_by_integer
    end interface

    ! The same for QUDA's own string.
    interface visdev_mpi_quda_topology_string
        module procedure quda_string, quda_string_by_integer
    end interface

    integer, parameter :: LONGEST_SENTENCE = 1024

contains

    type(visdev_pick) function pick_together(comm, gpus, options, stat, errmsg) result(pick)
        type(MPI_Comm), intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        character(*), intent(in), optional :: options(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(MPI_Comm) :: node
        character(:), allocatable :: offer, offers
        character(LONGEST_SENTENCE) :: sentence
        integer :: local_rank, local_size, status, worst

        call MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, node)
        call MPI_Comm_rank(node, local_rank)
        call MPI_Comm_size(node, local_size)
        offer = gpus%offer(for_rank(options, local_rank, local_size, ''), status, sentence)
        call gather_lines(node, local_size, offer, offers)
        call MPI_Comm_free(node)
        if (status == VISDEV_OK) then
            pick = gpus%pick(for_rank(options, local_rank, local_size, 'offers='//offers), status, sentence)
        end if

        call MPI_Allreduce(status, worst, 1, MPI_INTEGER, MPI_MIN, comm)
        if (status == VISDEV_OK .and. worst /= VISDEV_OK) then
            status = VISDEV_ERROR_REFUSED
            sentence = 'another rank got no device of its own'
        end if
        if (status /= VISDEV_OK) call make_empty(pick)
        call report(status, sentence, stat, errmsg)
    end function

    ! The caller's options, then the rank's place on its node, then one more.
    function for_rank(options, local_rank, local_size, more) result(joined)
        character(*), intent(in), optional :: options(:)
        integer, intent(in) :: local_rank, local_size
        character(*), intent(in) :: more
        character(:), allocatable :: joined(:)
        integer :: given, width

        given = 0
        width = max(32, len(more))
        if (present(options)) given = size(options)
        if (present(options)) width = max(width, len(options))
        allocate (character(width) :: joined(given + 3))
        if (present(options)) joined(:given) = options
        write (joined(given + 1), '(a, i0)') 'local-rank=', local_rank
        write (joined(given + 2), '(a, i0)') 'local-size=', local_size
        joined(given + 3) = more
    end function

    ! Every rank's `line`, in order and separated by line ends.
    subroutine gather_lines(node, ranks, line, lines)
        type(MPI_Comm), intent(in) :: node
        integer, intent(in) :: ranks
        character(*), intent(in) :: line
        character(:), allocatable, intent(out) :: lines
        character, allocatable :: own(:), letters(:)
        integer :: lengths(ranks), starts(ranks), rank

        allocate (own(len(line) + 1))
        own = transfer(line//new_line('a'), own)
        call MPI_Allgather([size(own)], 1, MPI_INTEGER, lengths, 1, MPI_INTEGER, node)
        starts = [(sum(lengths(:rank - 1)), rank=1, ranks)]
        allocate (letters(sum(lengths)))
        call MPI_Allgatherv(own, size(own), MPI_CHARACTER, letters, lengths, starts, MPI_CHARACTER, node)
        lines = transfer(letters(:size(letters) - 1), repeat(' ', size(letters) - 1))
    end subroutine

    subroutine make_empty(pick)
        type(visdev_pick), intent(out) :: pick

        allocate (pick%ordinals(0), pick%notes(0))
        pick%cpus = ''
    end subroutine

    function own_string(comm, gpus, grid, stat, errmsg) result(string)
        type(MPI_Comm), intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string

        call broadcast_string(comm, gpus, grid, .false., string, stat, errmsg)
    end function

    function quda_string(comm, gpus, grid, stat, errmsg) result(string)
        type(MPI_Comm), intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string

        call broadcast_string(comm, gpus, grid, .true., string, stat, errmsg)
    end function

    subroutine broadcast_string(comm, gpus, grid, is_qudas, string, stat, errmsg)
        type(MPI_Comm), intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        integer, intent(in) :: grid(:)
        logical, intent(in) :: is_qudas
        character(:), allocatable, intent(out) :: string
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        ! The string, or else the sentence of rank 0's failure.
        character(LONGEST_SENTENCE) :: text, sentence
        integer :: rank, status

        call MPI_Comm_rank(comm, rank)
        if (rank == 0) then
            if (is_qudas) then
                text = gpus%quda_topology_string(grid, status, sentence)
            else
                text = gpus%topology_string(grid, status, sentence)
            end if
            if (status /= VISDEV_OK) text = 'on rank 0: '//trim(sentence)
        end if
        call MPI_Bcast(status, 1, MPI_INTEGER, 0, comm)
        call MPI_Bcast(text, len(text), MPI_CHARACTER, 0, comm)
        string = ''
        if (status == VISDEV_OK) string = trim(text)
        call report(status, text, stat, errmsg)
    end subroutine

    subroutine report(status, sentence, stat, errmsg)
        integer, intent(in) :: status
        character(*), intent(in) :: sentence
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        if (present(stat)) stat = status
        if (status == VISDEV_OK) return
        if (present(errmsg)) errmsg = sentence
        if (present(stat)) return
        write (error_unit, '(2a)') 'visdev: ', trim(sentence)
        flush (error_unit)
        error stop 1
    end subroutine

    type(visdev_pick) function pick_together_by_integer(comm, gpus, options, stat, errmsg) result(pick)
        integer, intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        character(*), intent(in), optional :: options(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        pick = pick_together(MPI_Comm(comm), gpus, options, stat, errmsg)
    end function

    function own_string_by_integer(comm, gpus, grid, stat, errmsg) result(string)
        integer, intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string

        call broadcast_string(MPI_Comm(comm), gpus, grid, .false., string, stat, errmsg)
    end function

    function quda_string_by_integer(comm, gpus, grid, stat, errmsg) result(string)
        integer, intent(in) :: comm
        type(visdev_list), intent(in) :: gpus
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string

        call broadcast_string(MPI_Comm(comm), gpus, grid, .true., string, stat, errmsg)
    end function
end module visdev_mpi
