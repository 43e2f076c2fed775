! Gives every rank a GPU of its own, whatever masks the ranks have, and prints its UUID.
!
!     mpif90 visdev.f90 visdev_mpi.f90 mpi_pick.f90 -lvisdev -o mpi_pick
!     mpirun -n 4 ./mpi_pick
program mpi_pick
    use, intrinsic :: iso_fortran_env, only: error_unit
    use mpi_f08
    use visdev
    use visdev_mpi
    implicit none

    type(visdev_list) :: gpus
    type(visdev_pick) :: pick
    character(1024) :: message
    integer :: rank, status

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)

    ! If this fails, visdev_mpi_pick reports the error on every rank. Passing `stat` keeps this rank from stopping.
    call gpus%open(stat=status)
    pick = visdev_mpi_pick(MPI_COMM_WORLD, gpus, stat=status, errmsg=message)
    if (status == VISDEV_OK) then
        ! A real program would now pass pick%ordinal to cudaSetDevice or acc_set_device_num.
        print '(a)', pick%uuid
    else if (rank == 0) then
        write (error_unit, '(2a)') 'visdev: ', trim(message)
    end if

    call gpus%close()
    call MPI_Finalize()
    if (status /= VISDEV_OK) stop 1
end program mpi_pick
