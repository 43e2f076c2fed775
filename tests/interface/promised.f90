! Compiles only while the Fortran module has every released name, and runs only while each constant has its value.
program promised
    use visdev
    implicit none

    if (VISDEV_ASSUMED /= 1) error stop 'VISDEV_ASSUMED'
    if (VISDEV_ERROR_AMBIGUOUS /= -6) error stop 'VISDEV_ERROR_AMBIGUOUS'
    if (VISDEV_ERROR_ARGUMENT /= -2) error stop 'VISDEV_ERROR_ARGUMENT'
    if (VISDEV_ERROR_INPUT /= -3) error stop 'VISDEV_ERROR_INPUT'
    if (VISDEV_ERROR_INTERNAL /= -9) error stop 'VISDEV_ERROR_INTERNAL'
    if (VISDEV_ERROR_NOT_FOUND /= -5) error stop 'VISDEV_ERROR_NOT_FOUND'
    if (VISDEV_ERROR_REFUSED /= -7) error stop 'VISDEV_ERROR_REFUSED'
    if (VISDEV_ERROR_UNKNOWN_LIST /= -4) error stop 'VISDEV_ERROR_UNKNOWN_LIST'
    if (VISDEV_ERROR_UNSUPPORTED /= -8) error stop 'VISDEV_ERROR_UNSUPPORTED'
    if (VISDEV_EXACT /= 0) error stop 'VISDEV_EXACT'
    if (VISDEV_NONE /= -1) error stop 'VISDEV_NONE'
    if (VISDEV_OK /= 0) error stop 'VISDEV_OK'
    if (VISDEV_SEVERITY_ERROR /= 2) error stop 'VISDEV_SEVERITY_ERROR'
    if (VISDEV_SEVERITY_INFO /= 0) error stop 'VISDEV_SEVERITY_INFO'
    if (VISDEV_SEVERITY_WARNING /= 1) error stop 'VISDEV_SEVERITY_WARNING'
    if (VISDEV_UNKNOWN /= 2) error stop 'VISDEV_UNKNOWN'
    if (command_argument_count() > 0) call names()

contains

    subroutine names()
        type(visdev_list) :: list
        type(visdev_device) :: device
        type(visdev_pick) :: pick
        type(visdev_plan) :: plan

        call list%open()
        print *, list%count(), list%certainty(), list%topology_string([1]), list%quda_topology_string([1])
        device = list%device(0)
        device = list%find('0')
        print *, device%ordinal, device%index, device%part, device%numa
        print *, device%key, device%pci, device%uuid, device%vendor, device%name, device%cpus
        print *, device%device_node, device%nvml_index, device%integrated
        pick = list%pick()
        print *, pick%ordinal, pick%ordinals, pick%local_rank, pick%local_size, pick%cpus, list%offer()
        print *, pick%index, pick%part, pick%key, pick%pci, pick%uuid, pick%sharers
        print *, list%node_topology_string(list%rank_order(), [1])
        plan = list%plan(1)
        pick = plan%pick(0)
        pick = plan%find(0)
        print *, plan%count(), plan%link(0, 0), plan%topology_string([1])
        call note_names(plan%notes())
        call plan%close()
        call note_names(pick%notes)
        call note_names(list%notes())
        call list%close()
    end subroutine

    subroutine note_names(notes)
        type(visdev_note), intent(in) :: notes(:)

        print *, notes(1)%code, notes(1)%severity, notes(1)%message, notes(1)%variable
    end subroutine
end program promised
