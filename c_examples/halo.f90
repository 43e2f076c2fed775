! Shows how a program that exchanges halos would set up its GPUs.
!
! Each rank gets a GPU and finds the GPUs of its two neighbours in a ring. Rank 0 also prints the key under which the
! job would look up its tuning results. The program works with no mask, with a different mask for each rank, and under
! `visdev run`.
!
!     mpif90 visdev.f90 visdev_mpi.f90 halo.f90 -lvisdev -o halo
!     mpirun -n 4 ./halo
program halo
    use, intrinsic :: iso_fortran_env, only: error_unit
    use mpi_f08
    use visdev
    use visdev_mpi
    implicit none

    type(visdev_list) :: gpus
    type(visdev_plan) :: plan
    character(128) :: key
    character(1024) :: message
    integer :: rank, ranks, status

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)

    ! If this fails, visdev_mpi_plan reports the error on every rank. Passing `stat` keeps this rank from stopping.
    call gpus%open(stat=status)
    plan = visdev_mpi_plan(MPI_COMM_WORLD, gpus, stat=status, errmsg=message)
    if (status == VISDEV_OK) key = visdev_mpi_topology_string(MPI_COMM_WORLD, plan, [1, 1, 1, ranks], status, message)
    if (status == VISDEV_OK) then
        call start(plan%find(rank))
    else if (rank == 0) then
        write (error_unit, '(2a)') 'halo: ', trim(message)
    end if

    call plan%close()
    call gpus%close()
    call MPI_Finalize()
    if (status /= VISDEV_OK) stop 1

contains

    ! A real program would pass own%ordinal to cudaSetDevice or acc_set_device_num here.
    subroutine start(own)
        type(visdev_pick), intent(in) :: own
        character(128) :: left, right

        call describe(own, modulo(rank - 1, ranks), left)
        call describe(own, modulo(rank + 1, ranks), right)
        print '(*(g0))', 'rank ', rank, ' gpu ', own%pci, ' ordinal ', own%ordinal, ' sharers ', own%sharers, &
            '; left: ', trim(left), '; right: ', trim(right)
        if (rank == 0) print '(2a)', 'tuning key ', trim(key)
    end subroutine

    ! Describes how this rank reaches a neighbour. A real program would choose its transfer method here.
    subroutine describe(own, neighbour, text)
        type(visdev_pick), intent(in) :: own
        integer, intent(in) :: neighbour
        character(*), intent(out) :: text
        type(visdev_pick) :: pick
        character(:), allocatable :: link

        pick = plan%find(neighbour)
        if (pick%local_rank == VISDEV_NONE) then
            write (text, '(*(g0))') 'rank ', neighbour, ' on another node'
            return
        end if
        link = plan%link(own%local_rank, pick%local_rank)

        ! pick%ordinal is the number of the neighbour's GPU in this process, which cudaDeviceEnablePeerAccess needs.
        ! Never use the ordinal that the neighbour has in its own process: if each rank has its own mask, every rank has
        ! ordinal 0.
        if (pick%ordinal == VISDEV_NONE) then
            write (text, '(*(g0))') 'rank ', neighbour, ' gpu ', pick%pci, ' hidden link ', link
        else
            write (text, '(*(g0))') 'rank ', neighbour, ' gpu ', pick%pci, ' ordinal ', pick%ordinal, ' link ', link
        end if
    end subroutine
end program halo
