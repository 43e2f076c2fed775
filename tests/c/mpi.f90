! visdev_mpi.f90 with the integer communicators of `use mpi`, on three ranks and a node of eight GPUs.
program together
    use mpi
    use visdev
    use visdev_mpi
    implicit none

    type(visdev_list) :: gpus
    type(visdev_pick) :: pick
    character(200) :: why
    character(:), allocatable :: string
    character(24) :: masks(0:2) = ['CUDA_VISIBLE_DEVICES=3,1', 'CUDA_VISIBLE_DEVICES=1,3', 'CUDA_VISIBLE_DEVICES=1,3']
    integer :: rank, status

    call MPI_Init(status)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, status)
    call gpus%open(env=[masks(rank)])

    pick = visdev_mpi_pick(MPI_COMM_WORLD, gpus, stat=status, errmsg=why)
    call check(status == VISDEV_ERROR_REFUSED .and. index(why, 'share') > 0, 'three ranks on two GPUs')
    call check(pick%ordinal == VISDEV_NONE .and. size(pick%ordinals) == 0, 'a failed pick is empty')
    pick = visdev_mpi_pick(MPI_COMM_WORLD, gpus, ['share=1'])
    call check(pick%local_rank == rank .and. pick%local_size == 3 .and. pick%ordinal >= 0, 'sharing')
    pick = visdev_mpi_pick(MPI_COMM_WORLD, gpus, [merge('share=x', 'share=1', rank == 2)], status, why)
    call check(status /= VISDEV_OK .and. (rank /= 2 .or. index(why, '`x`') > 0), 'one bad option fails all')

    if (rank > 0) call gpus%close()
    string = visdev_mpi_topology_string(MPI_COMM_WORLD, gpus, [1, 1, 1, 3])
    call check(string == ',topo=1x1x1x3,order=3:1' .and. len(string) == 23, 'the string of rank 0')
    string = visdev_mpi_quda_topology_string(MPI_COMM_WORLD, gpus, [1, 1, 1, 3])
    call check(string == ',topo=1113,order=31', 'and QUDA''s')
    string = visdev_mpi_quda_topology_string(MPI_COMM_WORLD, gpus, [3], status, why)
    call check(status == VISDEV_ERROR_ARGUMENT .and. index(why, 'on rank 0: ') == 1 .and. string == '', 'its failure')
    pick = visdev_mpi_pick(MPI_COMM_WORLD, gpus, stat=status, errmsg=why)
    call check(status /= VISDEV_OK .and. (rank == 0 .or. why == 'the list is not open'), 'a closed list')

    call gpus%close()
    call MPI_Finalize(status)
    if (rank == 0) print '(a)', 'ok'

contains

    subroutine check(condition, what)
        logical, intent(in) :: condition
        character(*), intent(in) :: what

        if (condition) return
        print '(4a)', 'wrong: ', what, ': ', trim(why)
        error stop 9
    end subroutine
end program together
