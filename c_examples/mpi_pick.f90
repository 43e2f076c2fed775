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
    type(visdev_device) :: gpu
    character(500) :: why
    integer :: status

    call MPI_Init()
    call gpus%open(stat=status, errmsg=why)
    if (status /= VISDEV_OK) write (error_unit, '(2a)') 'visdev: ', trim(why)

    ! A rank with no list still takes part, so that all fail together.
    pick = visdev_mpi_pick(MPI_COMM_WORLD, gpus, stat=status, errmsg=why)
    if (status == VISDEV_OK) then
        ! A real program now calls cudaSetDevice(pick%ordinal) or acc_set_device_num.
        gpu = gpus%device(pick%ordinal)
        print '(a)', gpu%uuid
    else
        write (error_unit, '(2a)') 'visdev: ', trim(why)
    end if

    call gpus%close()
    call MPI_Finalize()
    if (status /= VISDEV_OK) stop 1
end program mpi_pick
