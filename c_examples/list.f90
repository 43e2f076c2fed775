! Prints the UUID of each GPU that this process will see.
!
!     gfortran visdev.f90 list.f90 -lvisdev -o list
program list
    use, intrinsic :: iso_fortran_env, only: error_unit
    use visdev
    implicit none
    type(visdev_list) :: gpus
    type(visdev_device) :: gpu
    character(512) :: message
    integer :: ordinal, status

    call gpus%open(stat=status, errmsg=message)
    if (status /= VISDEV_OK) then
        write (error_unit, '(2a)') 'visdev: ', trim(message)
        stop 2
    end if
    if (gpus%certainty() == VISDEV_UNKNOWN) then
        write (error_unit, '(a)') 'the GPUs are not known; `visdev explain` says why'
        stop 1
    end if

    do ordinal = 0, gpus%count() - 1
        gpu = gpus%device(ordinal)
        print '(a)', gpu%uuid
    end do
    call gpus%close()
end program list
