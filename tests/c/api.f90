! visdev.f90, on a node of four AMD GPUs. With an argument, it fails with no `stat`.
program api
    use visdev
    implicit none

    if (command_argument_count() > 0) call fail_without_stat()
    call facts()
    call notes_and_picks()
    call failures()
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

    subroutine fail_without_stat()
        type(visdev_list) :: gpus
        type(visdev_device) :: gpu

        call gpus%open()
        gpu = gpus%device(7)
    end subroutine
end program api
