! visdev_mpi.f90 with the integer communicators of `use mpi`, on three ranks and a node of eight GPUs.
program together
    use mpi
    use visdev
    use visdev_mpi
    implicit none

    integer, parameter :: world = MPI_COMM_WORLD
    character(1024) :: why = ''
    integer :: rank, status, ierror

    call MPI_Init(ierror)
    call MPI_Comm_rank(world, rank, ierror)
    call picks()
    call plans()
    call another_communicator()
    call strings_of_lists()
    call lists_that_are_not_open()
    call errors_of_mpi()
    call MPI_Finalize(ierror)
    if (rank == 0) print '(a)', 'ok'

contains

    subroutine check(condition, what)
        logical, intent(in) :: condition
        character(*), intent(in) :: what

        if (condition) return
        print '(4a)', 'wrong: ', what, ': ', trim(why)
        error stop 9
    end subroutine

    ! Every rank has this status and the same message, which names the rank `culprit` and its host, and has `words`.
    subroutine check_failure(wanted, culprit, words, what)
        integer, intent(in) :: wanted, culprit
        character(*), intent(in) :: words, what
        character(len(why)) :: of_rank_0, start
        character(MPI_MAX_PROCESSOR_NAME) :: host
        integer :: length

        of_rank_0 = why
        call MPI_Bcast(of_rank_0, len(of_rank_0), MPI_CHARACTER, 0, world, ierror)
        call MPI_Get_processor_name(host, length, ierror)
        write (start, '(a, i0, 3a)') 'rank ', culprit, ' on ', host(:length), ':'
        call check(status == wanted .and. why == of_rank_0, what)
        call check(index(why, trim(start)) == 1 .and. index(why, words) > 0, what)
    end subroutine

    ! Opens the list under this rank's mask.
    subroutine open_with(masks, gpus)
        character(*), intent(in) :: masks(0:2)
        type(visdev_list), intent(inout) :: gpus

        call gpus%open(env=['CUDA_VISIBLE_DEVICES='//masks(rank)])
    end subroutine

    subroutine picks()
        type(visdev_list) :: gpus
        type(visdev_pick) :: pick

        call open_with(['3,1', '1,3', '1,3'], gpus)
        pick = visdev_mpi_pick(world, gpus, stat=status, errmsg=why)
        call check_failure(VISDEV_ERROR_REFUSED, 0, 'share', 'three ranks on two GPUs')
        pick = visdev_mpi_pick(world, gpus, [character(12) :: 'share=1', 'local-rank=7', 'offers=stale'])
        call check(pick%local_rank == rank .and. pick%local_size == 3 .and. pick%ordinal >= 0, 'MPI decides the ranks')
        pick = visdev_mpi_pick(world, gpus, [merge('share=1', 'share=x', rank == 0)], status, why)
        call check_failure(VISDEV_ERROR_ARGUMENT, 1, '`x`', 'the lowest rank with a bad option')
        call check(pick%ordinal == VISDEV_NONE .and. size(pick%ordinals) == 0, 'a failed pick has no device')
        call check(pick%uuid == '' .and. pick%cpus == '' .and. size(pick%notes) == 0, 'and no other fact')
        call gpus%close()
    end subroutine

    subroutine plans()
        ! For each rank, the ordinals that its mask gives to the GPUs of ranks 0, 1 and 2.
        integer, parameter :: ordinals(0:2, 0:2) = &
                              reshape([2, 1, 0, VISDEV_NONE, 0, 1, VISDEV_NONE, VISDEV_NONE, 0], [3, 3])
        type(visdev_list) :: gpus
        type(visdev_plan) :: plan
        type(visdev_pick) :: pick, own
        character(:), allocatable :: string
        integer :: other

        call open_with(['0,1,2', '1,0  ', '0    '], gpus)
        own = visdev_mpi_pick(world, gpus)
        plan = visdev_mpi_plan(world, gpus)
        call check(plan%count() == 3, 'the count')
        do other = 0, 2
            pick = plan%find(other)
            call check(pick%local_rank == other .and. pick%index == 2 - other .and. pick%sharers == 1, 'a neighbour')
            call check(pick%ordinal == ordinals(other, rank), 'its ordinal in this list')
            call check((pick%uuid == own%uuid) .eqv. (other == rank), 'the own pick is that of visdev_mpi_pick')
        end do
        pick = plan%find(MPI_PROC_NULL)
        call check(pick%local_rank == VISDEV_NONE, 'MPI_PROC_NULL')

        if (rank > 0) call plan%close()
        string = visdev_mpi_topology_string(world, plan, [1, 3])
        call check(string == ',topo=1x3,order=2:1:0' .and. len(string) == 21, 'only rank 0 needs a plan')
        call plan%close()
        string = visdev_mpi_topology_string(world, plan, [1, 3], status, why)
        call check_failure(VISDEV_ERROR_ARGUMENT, 0, 'the plan is not open', 'but rank 0 does')

        call open_with(['4', '4', '5'], gpus)
        plan = visdev_mpi_plan(world, gpus, stat=status, errmsg=why)
        call check_failure(VISDEV_ERROR_REFUSED, 0, 'share', 'two ranks on one GPU')
        call check(plan%count() == 0, 'a failed plan is not open')
        plan = visdev_mpi_plan(world, gpus, ['share=1'])
        pick = plan%find(rank)
        call check(pick%sharers == merge(1, 2, rank == 2), 'sharers')
        call check(plan%link(0, 1) == 'same', 'the link between sharers')
        call plan%close()
        call gpus%close()
    end subroutine

    subroutine another_communicator()
        type(visdev_list) :: gpus
        type(visdev_plan) :: plan
        type(visdev_pick) :: pick
        integer :: reversed

        call MPI_Comm_split(world, 0, -rank, reversed, ierror)
        call open_with(['0', '1', '2'], gpus)
        plan = visdev_mpi_plan(reversed, gpus)
        pick = plan%find(2 - rank)
        call check(pick%index == rank .and. pick%ordinal == 0, 'find takes the ranks of the communicator')
        call plan%close()
        call gpus%close()
        call MPI_Comm_free(reversed, ierror)
    end subroutine

    subroutine strings_of_lists()
        type(visdev_list) :: gpus
        character(:), allocatable :: string

        call open_with(['3,1', '3,1', '3,1'], gpus)
        string = visdev_mpi_topology_string(world, gpus, [1, 1, 1, 3])
        call check(string == ',topo=1x1x1x3,order=3:1' .and. len(string) == 23, 'one mask for all')
        call open_with(['0', '5', '3'], gpus)
        string = visdev_mpi_topology_string(world, gpus, [1, 1, 1, 3])
        call check(string == ',topo=1x1x1x3,order=0:5:3', 'a mask each')

        if (rank == 1) call gpus%close()
        string = visdev_mpi_topology_string(world, gpus, [1, 1, 1, 3])
        call check(string == ',topo=1x1x1x3,order=0:3', 'a rank with no list contributes nothing')
        string = visdev_mpi_quda_topology_string(world, gpus, [1, 1, 1, 3])
        call check(string == ',topo=1113,order=0', 'QUDA''s string is that of rank 0')
        string = visdev_mpi_quda_topology_string(world, gpus, [3], status, why)
        call check_failure(VISDEV_ERROR_ARGUMENT, 0, 'grid', 'a bad grid')
        call check(string == '', 'a failed string is empty')
        call gpus%close()
    end subroutine

    subroutine lists_that_are_not_open()
        type(visdev_list) :: gpus
        type(visdev_plan) :: plan
        type(visdev_pick) :: pick
        character(:), allocatable :: string

        call gpus%open([merge('root=/no/such', '             ', rank == 2)], stat=status)
        plan = visdev_mpi_plan(world, gpus, stat=status, errmsg=why)
        call check_failure(VISDEV_ERROR_ARGUMENT, 2, '/no/such', 'a list that failed to open gives the cause')
        if (rank == 0) call gpus%close()
        pick = visdev_mpi_pick(world, gpus, stat=status, errmsg=why)
        call check_failure(VISDEV_ERROR_ARGUMENT, 0, 'the list is not open', 'a closed list')
        string = visdev_mpi_topology_string(world, gpus, [3], status, why)
        call check_failure(VISDEV_ERROR_ARGUMENT, 0, 'the list is not open', 'a string with no list on rank 0')
        call gpus%close()
    end subroutine

    subroutine errors_of_mpi()
        type(visdev_list) :: gpus
        type(visdev_plan) :: plan
        character(:), allocatable :: string

        ! MPI raises the errors of a null communicator on one of these two, depending on its version.
        call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN, ierror)
        call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN, ierror)
        call gpus%open()
        plan = visdev_mpi_plan(MPI_COMM_NULL, gpus, stat=status, errmsg=why)
        call check(status == VISDEV_ERROR_MPI, 'a plan for a null communicator')
        string = visdev_mpi_topology_string(MPI_COMM_NULL, gpus, [3], status, why)
        call check(status == VISDEV_ERROR_MPI .and. string == '', 'a string for a null communicator')
        string = visdev_mpi_quda_topology_string(MPI_COMM_NULL, gpus, [1, 1, 1, 3], status, why)
        call check(status == VISDEV_ERROR_MPI .and. string == '', 'QUDA''s string for a null communicator')
        call gpus%close()
    end subroutine
end program together
