! visdev.f90, on a node of four AMD GPUs. With an argument, it fails with no `stat`.
program api
    use visdev
    implicit none

    if (command_argument_count() > 0) call fail_without_stat()
    call facts()
    call notes_and_picks()
    call preview()
    call real_ranks()
    call failures()
    call failures_of_plans()
    print '(a)', 'ok'

contains

    subroutine check(condition, what)
        logical, intent(in) :: condition
        character(*), intent(in) :: what

        if (condition) return
        print '(2a)', 'wrong: ', what
        error stop 9
    end subroutine

    subroutine facts()
        type(visdev_list) :: gpus
        type(visdev_device) :: gpu

        call gpus%open([character(20) :: 'runtime=hip', '', 'probe=never'], [character(40) :: '', 'HIP_VISIBLE_DEVICES=3,1'])
        call check(gpus%count() == 2, 'count')
        call check(gpus%certainty() == VISDEV_EXACT, 'certainty')
        gpu = gpus%device(0)
        call check(all([gpu%ordinal, gpu%index, gpu%part, gpu%numa] == [0, 3, VISDEV_NONE, 1]), 'numbers')
        call check(gpu%uuid == 'GPU-a3a3a3a3a3a3a3a3' .and. len(gpu%uuid) == 20, 'uuid')
        call check(gpu%key == '0000:13:00.0' .and. gpu%pci == gpu%key .and. gpu%cpus == '16-31,80-95', 'place')
        call check(gpu%vendor == 'amd' .and. gpu%name == 'AMD Instinct MI250X', 'names')
        call check(gpu%device_node == '/dev/dri/renderD131' .and. gpu%nvml_index == VISDEV_NONE, 'other numbers')
        call check(.not. gpu%integrated, 'integrated')
        gpu = gpus%find('index:1   ')
        call check(gpu%ordinal == 1, 'find')
        call check(gpus%topology_string([1, 1, 2, 2]) == ',topo=1x1x2x2,order=3:1', 'string')
        call check(gpus%quda_topology_string([1, 1, 2, 2]) == ',topo=1122,order=31', 'QUDA''s string')
        call gpus%close()
        call check(gpu%uuid == 'GPU-a1a1a1a1a1a1a1a1', 'a device outlives its list')
    end subroutine

    subroutine notes_and_picks()
        type(visdev_list) :: gpus
        type(visdev_pick) :: pick
        integer :: round

        call gpus%open(env=['HIP_VISIBLE_DEVICES=0-2'])
        associate (notes => gpus%notes())
            call check(notes(1)%code == 'mask-range' .and. notes(1)%variable == 'HIP_VISIBLE_DEVICES', 'note')
            call check(notes(1)%severity > VISDEV_SEVERITY_INFO .and. len(notes(1)%message) > 0, 'message')
        end associate
        do round = 1, 20
            call gpus%open(env=['MPI_LOCALRANKID=1', 'MPI_LOCALNRANKS=2'])
        end do
        pick = gpus%pick(['devices-per-rank=2'])
        call gpus%close()
        call check(pick%ordinal == 2 .and. all(pick%ordinals == [2, 3]) .and. pick%cpus == '16-31,80-95', 'pick')
        call check(pick%local_rank == 1 .and. pick%local_size == 2 .and. size(pick%notes) == 0, 'rank')
        call check(pick%index == 2 .and. pick%part == VISDEV_NONE .and. pick%sharers == 1, 'the numbers of a pick')
        call check(pick%uuid == 'GPU-a2a2a2a2a2a2a2a2' .and. pick%pci == '0000:12:00.0', 'the identity of a pick')
        call check(pick%key == pick%pci, 'the key of a pick')
    end subroutine

    subroutine preview()
        type(visdev_list) :: gpus
        type(visdev_plan) :: plan
        type(visdev_pick) :: pick
        integer :: status

        call gpus%open(env=['HIP_VISIBLE_DEVICES=3,1,1'])
        plan = gpus%plan(3, ['share=1'])
        call gpus%close()
        call check(plan%count() == 3, 'a plan outlives its list')
        call check(plan%topology_string([1, 3]) == ',topo=1x3,order=3:1:3', 'the string of a plan')
        call check(plan%link(0, 2) == 'same', 'two ranks on one GPU')
        call check(plan%link(0, 1) == 'SYS', 'two ranks on different sockets')
        associate (notes => plan%notes())
            call check(notes(1)%variable == 'HIP_VISIBLE_DEVICES', 'the notes of a plan')
        end associate
        pick = plan%find(3, status)
        call check(status == VISDEV_OK .and. pick%local_rank == VISDEV_NONE, 'a rank of another node')
        call check(size(pick%ordinals) == 0 .and. pick%uuid == '' .and. pick%sharers == VISDEV_NONE, 'its empty pick')
        pick = plan%pick(2)
        call plan%close()
        call check(all([pick%local_rank, pick%ordinal, pick%index, pick%sharers] == [2, 0, 3, 2]), 'a pick of a plan')

        call gpus%open(['node=example:intel'], ['ZE_FLAT_DEVICE_HIERARCHY=FLAT'])
        plan = gpus%plan(2)
        pick = plan%pick(1)
        call check(pick%index == 0 .and. pick%part == 1 .and. pick%key == pick%pci//'/1', 'a tile')
        call plan%close()
        plan = gpus%plan(2, ['devices-per-rank=0'])
        call check(plan%link(0, 1, status) == '', 'ranks with no GPU have no link')
        call check(status == VISDEV_OK, 'which is no failure')
        call plan%close()
        call gpus%close()
    end subroutine

    ! Ranks 6 and 7 of a communicator have masks of their own. This is the view of rank 6.
    subroutine real_ranks()
        character(*), parameter :: own(3) = [character(12) :: 'local-rank=0', 'local-size=2', 'comm-rank=6']
        character(*), parameter :: other(3) = [character(12) :: 'local-rank=1', 'local-size=2', 'comm-rank=7']
        type(visdev_list) :: gpus, other_gpus
        type(visdev_plan) :: plan
        type(visdev_pick) :: pick
        character(4096) :: options(4)

        call gpus%open(env=['HIP_VISIBLE_DEVICES=2'])
        call other_gpus%open(env=['HIP_VISIBLE_DEVICES=0'])
        options(:3) = own
        options(4) = 'offers='//gpus%offer(own)//new_line('a')//other_gpus%offer(other)
        plan = gpus%plan(2, options)
        pick = plan%find(6)
        call check(all([pick%local_rank, pick%ordinal, pick%index] == [0, 0, 2]), 'the own pick')
        pick = plan%find(7)
        call check(pick%ordinal == VISDEV_NONE .and. all(pick%ordinals == [VISDEV_NONE]), 'a hidden GPU')
        call check(pick%local_rank == 1 .and. pick%index == 0 .and. pick%uuid == 'GPU-a0a0a0a0a0a0a0a0', 'its identity')
        call check(gpus%node_topology_string(gpus%rank_order()//new_line('a')//other_gpus%rank_order(), [2]) == &
                   ',topo=2,order=2:0', 'the string of a node')
        call plan%close()
        call gpus%close()
        call other_gpus%close()
    end subroutine

    subroutine failures()
        type(visdev_list) :: gpus, copy
        type(visdev_device) :: gpu
        type(visdev_pick) :: pick
        character(:), allocatable :: string
        character(200) :: why
        integer :: status

        call gpus%open(['runtime=cudaa'], stat=status, errmsg=why)
        call check(status == VISDEV_ERROR_ARGUMENT .and. index(why, '`cudaa`') > 0, 'a bad value')
        call gpus%open(['share'], stat=status, errmsg=why)
        call check(status == VISDEV_ERROR_ARGUMENT .and. index(why, 'key=value') > 0, 'no value')
        call check(gpus%certainty() == VISDEV_UNKNOWN, 'a list that is not open')
        pick = gpus%pick(stat=status, errmsg=why)
        call check(why == 'the list is not open, after this error: an option is not key=value', 'why it is not open')

        why = 'untouched'
        call gpus%open(stat=status, errmsg=why)
        call check(status == VISDEV_OK .and. why == 'untouched', 'success')
        gpu = gpus%device(4, status, why)
        call check(status == VISDEV_ERROR_ARGUMENT .and. index(why, 'no ordinal 4') > 0, 'a bad ordinal')
        call check(gpu%ordinal == VISDEV_NONE .and. gpu%uuid == '', 'its device')
        gpu = gpus%find('GPU-ffff', status, why)
        call check(status == VISDEV_ERROR_NOT_FOUND .and. gpu%ordinal == VISDEV_NONE, 'a bad selector')
        string = gpus%topology_string([0], status, why)
        call check(status == VISDEV_ERROR_ARGUMENT .and. string == '', 'a bad grid')
        pick = gpus%pick(['local-rank=0', 'local-size=5'], status, why)
        call check(status == VISDEV_ERROR_REFUSED .and. pick%ordinal == VISDEV_NONE, 'a refusal')

        copy = gpus
        call gpus%close()
        call gpus%open()
        gpu = copy%device(0, status)
        call check(status == VISDEV_ERROR_ARGUMENT, 'the copy of a closed list')
        call copy%close()
        call check(gpus%count() == 4, 'closing it again')
        call gpus%close()
    end subroutine

    subroutine failures_of_plans()
        type(visdev_list) :: gpus
        type(visdev_plan) :: plan, copy
        type(visdev_pick) :: pick
        character(:), allocatable :: string
        character(400) :: why
        integer :: status

        plan = gpus%plan(1, stat=status, errmsg=why)
        call check(status == VISDEV_ERROR_ARGUMENT .and. why == 'the list is not open', 'a plan with no list')
        call gpus%open()
        plan = gpus%plan(5, stat=status, errmsg=why)
        call check(status == VISDEV_ERROR_REFUSED .and. index(why, 'share') > 0, 'five ranks on four GPUs')
        call check(plan%count() == 0, 'a refused plan has no ranks')
        pick = plan%find(0, status, why)
        call check(status == VISDEV_ERROR_ARGUMENT .and. index(why, 'share') > 0, 'and repeats the cause')

        plan = gpus%plan(2)
        pick = plan%pick(2, status, why)
        call check(status == VISDEV_ERROR_ARGUMENT .and. index(why, 'local rank 2') > 0, 'a bad local rank')
        string = plan%link(0, -1, status, why)
        call check(status == VISDEV_ERROR_ARGUMENT .and. string == '', 'a link to a rank of another node')
        string = plan%topology_string([0], status, why)
        call check(status == VISDEV_ERROR_ARGUMENT .and. string == '', 'a bad grid for a plan')

        copy = plan
        call plan%close()
        pick = copy%pick(0, status, why)
        call check(status == VISDEV_ERROR_ARGUMENT .and. why == 'the plan is not open', 'the copy of a closed plan')
        call copy%close()
        call gpus%close()
    end subroutine

    subroutine fail_without_stat()
        type(visdev_list) :: gpus
        type(visdev_device) :: gpu

        call gpus%open()
        gpu = gpus%device(7)
    end subroutine
end program api
