! visdev for Fortran 2008: the GPUs that this process will see. Compile this file with your own, and link -lvisdev.
! SPDX-License-Identifier: MIT OR Apache-2.0
!
!     call gpus%open()
!     do ordinal = 0, gpus%count() - 1
!         gpu = gpus%device(ordinal)
!         print *, gpu%uuid
!     end do
!     call gpus%close()
!
! - As with `allocate`, a failure sets `stat` and `errmsg`. With no `stat`, it prints why and stops the program.
! - Devices, notes and picks are plain values. A fact that is absent is "" or VISDEV_NONE.
! - Lists and plans must be closed. A copy refers to the same list or plan, and fails once that has been closed.
! - No thread may use a list or a plan while another thread opens a list or makes a plan.
! - Options are "key=value", with the keys of visdev_options_set() in visdev.h. Trailing spaces do not count.
! - Names that end with an underscore are for visdev_mpi.f90, and not for callers.
module visdev
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env, only: error_unit
    implicit none
    private
    public :: visdev_report_

    ! visdev.h describes these.
    integer, parameter, public :: VISDEV_OK = 0
    integer, parameter, public :: VISDEV_NONE = -1
    integer, parameter, public :: VISDEV_ERROR_ARGUMENT = -2
    integer, parameter, public :: VISDEV_ERROR_INPUT = -3
    integer, parameter, public :: VISDEV_ERROR_UNKNOWN_LIST = -4
    integer, parameter, public :: VISDEV_ERROR_NOT_FOUND = -5
    integer, parameter, public :: VISDEV_ERROR_AMBIGUOUS = -6
    integer, parameter, public :: VISDEV_ERROR_REFUSED = -7
    integer, parameter, public :: VISDEV_ERROR_UNSUPPORTED = -8
    integer, parameter, public :: VISDEV_ERROR_INTERNAL = -9
    integer, parameter, public :: VISDEV_EXACT = 0
    integer, parameter, public :: VISDEV_ASSUMED = 1
    integer, parameter, public :: VISDEV_UNKNOWN = 2
    integer, parameter, public :: VISDEV_SEVERITY_INFO = 0
    integer, parameter, public :: VISDEV_SEVERITY_WARNING = 1
    integer, parameter, public :: VISDEV_SEVERITY_ERROR = 2

    ! A GPU, or a part of one. The ordinal counts from 0, and is the number that the runtime's API takes.
    type, public :: visdev_device
        integer :: ordinal = VISDEV_NONE, index = VISDEV_NONE, part = VISDEV_NONE, numa = VISDEV_NONE
        character(:), allocatable :: key, pci, uuid, vendor, name, cpus
        ! The file that a container needs for it, and the number that nvidia-smi gives its card here.
        character(:), allocatable :: device_node
        integer :: nvml_index = VISDEV_NONE
        ! It is the graphics of a desktop or laptop processor.
        logical :: integrated = .false.
    end type

    ! A mistake in a mask, an assumption, or a fact worth knowing.
    type, public :: visdev_note
        integer :: severity = VISDEV_SEVERITY_INFO
        character(:), allocatable :: code, message, variable
    end type

    ! A rank's devices and CPUs.
    type, public :: visdev_pick
        ! `ordinal` is the first of `ordinals`. For another rank's pick in a plan, these are the devices' ordinals in
        ! the caller's list, and a device that the caller cannot see has VISDEV_NONE.
        integer :: ordinal = VISDEV_NONE, local_rank = VISDEV_NONE, local_size = VISDEV_NONE
        integer, allocatable :: ordinals(:)
        character(:), allocatable :: cpus
        type(visdev_note), allocatable :: notes(:)
        ! The identity of the first device, as in visdev_device, whether or not the caller can see that device.
        integer :: index = VISDEV_NONE, part = VISDEV_NONE
        character(:), allocatable :: key, pci, uuid
        ! How many of the node's ranks use the first device, counting this rank. VISDEV_NONE if the rank has no device,
        ! or if it picked alone and cannot tell what the other ranks take.
        integer :: sharers = VISDEV_NONE
    end type

    ! The picks of all the ranks of a node, from gpus%plan() or visdev_mpi_plan(). A plan that is not open has no ranks.
    type, public :: visdev_plan
        integer, private :: slot = 0
    contains
        procedure :: close => plan_close
        procedure :: count => plan_count
        procedure :: pick => plan_pick
        procedure :: find => plan_find
        procedure :: link => plan_link
        procedure :: topology_string => plan_topology_string
        procedure :: notes => plan_notes
    end type

    ! The devices that one runtime will show. One that is not open is empty and unknown.
    type, public :: visdev_list
        integer, private :: slot = 0
    contains
        procedure :: open => list_open
        procedure :: close => list_close
        procedure :: count => list_count
        procedure :: certainty => list_certainty
        procedure :: notes => list_notes
        procedure :: device => list_device
        procedure :: find => list_find
        procedure :: topology_string => list_topology_string
        procedure :: quda_topology_string => list_quda_topology_string
        procedure :: pick => list_pick
        procedure :: plan => list_plan
        procedure :: offer => list_offer
        procedure :: rank_order => list_rank_order
        procedure :: node_topology_string => list_node_topology_string
    end type

    ! Every topology string fits in this, with its NUL.
    integer(c_size_t), parameter :: LONGEST_STRING = 256

    ! The kinds of C object that have notes.
    integer, parameter :: OF_LIST = 1, OF_PICK = 2, OF_PLAN = 3

    ! Fortran copies objects freely, so a list or a plan holds the number of a slot in this table, and not a pointer.
    ! Closing empties the slot for all the copies, and no slot is used twice.
    type :: table_slot
        type(c_ptr) :: handle = c_null_ptr
        ! If the list or plan failed to open, the cause. Later calls on the list or plan repeat it.
        character(:), allocatable :: failure
    end type
    type(table_slot), allocatable, save :: table(:)
    integer, save :: slots_used = 0

    ! Each is written out, since gfortran 12 loses VALUE in a procedure that takes its interface from another.
    interface
        type(c_ptr) function c_last_error() bind(c, name="visdev_last_error")
            import
        end function
        type(c_ptr) function c_options_new() bind(c, name="visdev_options_new")
            import
        end function
        integer(c_int) function c_options_set(options, key, value) bind(c, name="visdev_options_set")
            import
            type(c_ptr), value :: options
            character(kind=c_char), intent(in) :: key(*), value(*)
        end function
        integer(c_int) function c_options_set_env(options, env) bind(c, name="visdev_options_set_env")
            import
            type(c_ptr), value :: options
            type(c_ptr), intent(in) :: env(*)
        end function
        subroutine c_options_free(options) bind(c, name="visdev_options_free")
            import
            type(c_ptr), value :: options
        end subroutine
        integer(c_int) function c_open(options, out) bind(c, name="visdev_open")
            import
            type(c_ptr), value :: options
            type(c_ptr), intent(out) :: out
        end function
        subroutine c_close(list) bind(c, name="visdev_close")
            import
            type(c_ptr), value :: list
        end subroutine
        integer(c_int) function c_find(list, selector) bind(c, name="visdev_find")
            import
            type(c_ptr), value :: list
            character(kind=c_char), intent(in) :: selector(*)
        end function
        integer(c_int) function c_pick_open(list, options, out) bind(c, name="visdev_pick_open")
            import
            type(c_ptr), value :: list, options
            type(c_ptr), intent(out) :: out
        end function
        integer(c_int) function c_offer(list, options, buffer, size) bind(c, name="visdev_offer")
            import
            type(c_ptr), value :: list, options
            character(kind=c_char), intent(out) :: buffer(*)
            integer(c_size_t), value :: size
        end function
        subroutine c_pick_close(pick) bind(c, name="visdev_pick_close")
            import
            type(c_ptr), value :: pick
        end subroutine
        integer(c_int) function c_set_error(status, sentence) bind(c, name="visdev_set_error")
            import
            integer(c_int), value :: status
            character(kind=c_char), intent(in) :: sentence(*)
        end function
        integer(c_int) function c_count(list) bind(c, name="visdev_count")
            import
            type(c_ptr), value :: list
        end function
        integer(c_int) function c_certainty(list) bind(c, name="visdev_certainty")
            import
            type(c_ptr), value :: list
        end function
        integer(c_int) function c_index(list, ordinal) bind(c, name="visdev_index")
            import
            type(c_ptr), value :: list
            integer(c_int), value :: ordinal
        end function
        integer(c_int) function c_part(list, ordinal) bind(c, name="visdev_part")
            import
            type(c_ptr), value :: list
            integer(c_int), value :: ordinal
        end function
        integer(c_int) function c_numa(list, ordinal) bind(c, name="visdev_numa")
            import
            type(c_ptr), value :: list
            integer(c_int), value :: ordinal
        end function
        type(c_ptr) function c_key(list, ordinal) bind(c, name="visdev_key")
            import
            type(c_ptr), value :: list
            integer(c_int), value :: ordinal
        end function
        type(c_ptr) function c_pci(list, ordinal) bind(c, name="visdev_pci")
            import
            type(c_ptr), value :: list
            integer(c_int), value :: ordinal
        end function
        type(c_ptr) function c_uuid(list, ordinal) bind(c, name="visdev_uuid")
            import
            type(c_ptr), value :: list
            integer(c_int), value :: ordinal
        end function
        type(c_ptr) function c_vendor(list, ordinal) bind(c, name="visdev_vendor")
            import
            type(c_ptr), value :: list
            integer(c_int), value :: ordinal
        end function
        type(c_ptr) function c_name(list, ordinal) bind(c, name="visdev_name")
            import
            type(c_ptr), value :: list
            integer(c_int), value :: ordinal
        end function
        type(c_ptr) function c_cpus(list, ordinal) bind(c, name="visdev_cpus")
            import
            type(c_ptr), value :: list
            integer(c_int), value :: ordinal
        end function
        type(c_ptr) function c_device_node(list, ordinal) bind(c, name="visdev_device_node")
            import
            type(c_ptr), value :: list
            integer(c_int), value :: ordinal
        end function
        integer(c_int) function c_nvml_index(list, ordinal) bind(c, name="visdev_nvml_index")
            import
            type(c_ptr), value :: list
            integer(c_int), value :: ordinal
        end function
        integer(c_int) function c_is_integrated(list, ordinal) bind(c, name="visdev_is_integrated")
            import
            type(c_ptr), value :: list
            integer(c_int), value :: ordinal
        end function
        type(c_ptr) function c_list_note(list, position) bind(c, name="visdev_list_note")
            import
            type(c_ptr), value :: list
            integer(c_int), value :: position
        end function
        integer(c_int) function c_note_severity(note) bind(c, name="visdev_note_severity")
            import
            type(c_ptr), value :: note
        end function
        type(c_ptr) function c_note_code(note) bind(c, name="visdev_note_code")
            import
            type(c_ptr), value :: note
        end function
        type(c_ptr) function c_note_message(note) bind(c, name="visdev_note_message")
            import
            type(c_ptr), value :: note
        end function
        type(c_ptr) function c_note_variable(note) bind(c, name="visdev_note_variable")
            import
            type(c_ptr), value :: note
        end function
        integer(c_int) function c_pick_count(pick) bind(c, name="visdev_pick_count")
            import
            type(c_ptr), value :: pick
        end function
        integer(c_int) function c_pick_local_rank(pick) bind(c, name="visdev_pick_local_rank")
            import
            type(c_ptr), value :: pick
        end function
        integer(c_int) function c_pick_local_size(pick) bind(c, name="visdev_pick_local_size")
            import
            type(c_ptr), value :: pick
        end function
        integer(c_int) function c_pick_device(pick, position) bind(c, name="visdev_pick_device")
            import
            type(c_ptr), value :: pick
            integer(c_int), value :: position
        end function
        integer(c_int) function c_pick_sharers(pick) bind(c, name="visdev_pick_sharers")
            import
            type(c_ptr), value :: pick
        end function
        integer(c_int) function c_pick_index(pick, position) bind(c, name="visdev_pick_index")
            import
            type(c_ptr), value :: pick
            integer(c_int), value :: position
        end function
        integer(c_int) function c_pick_part(pick, position) bind(c, name="visdev_pick_part")
            import
            type(c_ptr), value :: pick
            integer(c_int), value :: position
        end function
        type(c_ptr) function c_pick_key(pick, position) bind(c, name="visdev_pick_key")
            import
            type(c_ptr), value :: pick
            integer(c_int), value :: position
        end function
        type(c_ptr) function c_pick_pci(pick, position) bind(c, name="visdev_pick_pci")
            import
            type(c_ptr), value :: pick
            integer(c_int), value :: position
        end function
        type(c_ptr) function c_pick_uuid(pick, position) bind(c, name="visdev_pick_uuid")
            import
            type(c_ptr), value :: pick
            integer(c_int), value :: position
        end function
        type(c_ptr) function c_pick_cpus(pick) bind(c, name="visdev_pick_cpus")
            import
            type(c_ptr), value :: pick
        end function
        type(c_ptr) function c_pick_note(pick, position) bind(c, name="visdev_pick_note")
            import
            type(c_ptr), value :: pick
            integer(c_int), value :: position
        end function
        integer(c_int) function c_topology_string(list, grid, dimensions, buffer, size) &
            bind(c, name="visdev_topology_string")
            import
            type(c_ptr), value :: list
            integer(c_int), intent(in) :: grid(*)
            integer(c_int), value :: dimensions
            character(kind=c_char), intent(out) :: buffer(*)
            integer(c_size_t), value :: size
        end function
        integer(c_int) function c_quda_topology_string(list, grid, dimensions, buffer, size) &
            bind(c, name="visdev_quda_topology_string")
            import
            type(c_ptr), value :: list
            integer(c_int), intent(in) :: grid(*)
            integer(c_int), value :: dimensions
            character(kind=c_char), intent(out) :: buffer(*)
            integer(c_size_t), value :: size
        end function
        integer(c_int) function c_rank_order(list, buffer, size) bind(c, name="visdev_rank_order")
            import
            type(c_ptr), value :: list
            character(kind=c_char), intent(out) :: buffer(*)
            integer(c_size_t), value :: size
        end function
        integer(c_int) function c_node_topology_string(list, orders, grid, dimensions, buffer, size) &
            bind(c, name="visdev_node_topology_string")
            import
            type(c_ptr), value :: list
            character(kind=c_char), intent(in) :: orders(*)
            integer(c_int), intent(in) :: grid(*)
            integer(c_int), value :: dimensions
            character(kind=c_char), intent(out) :: buffer(*)
            integer(c_size_t), value :: size
        end function
        integer(c_int) function c_plan_open(list, options, ranks, out) bind(c, name="visdev_plan_open")
            import
            type(c_ptr), value :: list, options
            integer(c_int), value :: ranks
            type(c_ptr), intent(out) :: out
        end function
        subroutine c_plan_close(plan) bind(c, name="visdev_plan_close")
            import
            type(c_ptr), value :: plan
        end subroutine
        integer(c_int) function c_plan_count(plan) bind(c, name="visdev_plan_count")
            import
            type(c_ptr), value :: plan
        end function
        type(c_ptr) function c_plan_pick(plan, local_rank) bind(c, name="visdev_plan_pick")
            import
            type(c_ptr), value :: plan
            integer(c_int), value :: local_rank
        end function
        type(c_ptr) function c_plan_find(plan, rank) bind(c, name="visdev_plan_find")
            import
            type(c_ptr), value :: plan
            integer(c_int), value :: rank
        end function
        type(c_ptr) function c_plan_link(plan, local_rank, other_local_rank) bind(c, name="visdev_plan_link")
            import
            type(c_ptr), value :: plan
            integer(c_int), value :: local_rank, other_local_rank
        end function
        type(c_ptr) function c_plan_note(plan, position) bind(c, name="visdev_plan_note")
            import
            type(c_ptr), value :: plan
            integer(c_int), value :: position
        end function
        integer(c_int) function c_plan_topology_string(plan, grid, dimensions, buffer, size) &
            bind(c, name="visdev_plan_topology_string")
            import
            type(c_ptr), value :: plan
            integer(c_int), intent(in) :: grid(*)
            integer(c_int), value :: dimensions
            character(kind=c_char), intent(out) :: buffer(*)
            integer(c_size_t), value :: size
        end function
        integer(c_size_t) function strlen(string) bind(c)
            import
            type(c_ptr), value :: string
        end function
    end interface

contains

    ! Makes the list, after closing any that this one held. `env` asks "what if": its entries of the form "NAME=value"
    ! stand in place of the process's own. A node with no GPU, or a malformed mask, is no failure.
    subroutine list_open(list, options, env, stat, errmsg)
        class(visdev_list), intent(inout) :: list
        character(*), intent(in), optional :: options(:), env(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_ptr) :: given, opened
        integer :: status

        call list%close()
        opened = c_null_ptr
        call convert(options, given, status)
        if (status == VISDEV_OK .and. present(env)) status = set_env(given, env)
        if (status == VISDEV_OK) status = c_open(given, opened)
        call c_options_free(given)
        call report(status, stat, errmsg)
        call fill_new_slot(opened, list%slot)
    end subroutine

    subroutine list_close(list)
        class(visdev_list), intent(inout) :: list

        call c_close(handle(list%slot))
        call empty_slot(list%slot)
    end subroutine

    integer function list_count(list)
        class(visdev_list), intent(in) :: list

        list_count = max(0, int(c_count(handle(list%slot))))
    end function

    ! VISDEV_EXACT, VISDEV_ASSUMED or VISDEV_UNKNOWN.
    integer function list_certainty(list)
        class(visdev_list), intent(in) :: list

        list_certainty = c_certainty(handle(list%slot))
        if (list_certainty < 0) list_certainty = VISDEV_UNKNOWN
    end function

    ! The most severe come first.
    function list_notes(list) result(notes)
        class(visdev_list), intent(in) :: list
        type(visdev_note), allocatable :: notes(:)

        call read_notes(handle(list%slot), OF_LIST, notes)
    end function

    type(visdev_device) function list_device(list, ordinal, stat, errmsg) result(device)
        class(visdev_list), intent(in) :: list
        integer, intent(in) :: ordinal
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report_on('list', list%slot, int(c_index(handle(list%slot), int(ordinal, c_int))), stat, errmsg)
        call read_device(handle(list%slot), int(ordinal, c_int), device)
    end function

    ! The one device that `selector` names, as for visdev_find().
    type(visdev_device) function list_find(list, selector, stat, errmsg) result(device)
        class(visdev_list), intent(in) :: list
        character(*), intent(in) :: selector
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        integer(c_int) :: ordinal

        ordinal = c_find(handle(list%slot), c_string(selector))
        call report_on('list', list%slot, int(ordinal), stat, errmsg)
        call read_device(handle(list%slot), ordinal, device)
    end function

    ! The process grid and the order of the devices, as in ",topo=1x1x2x2,order=3:1:0.1".
    function list_topology_string(list, grid, stat, errmsg) result(string)
        class(visdev_list), intent(in) :: list
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string
        character(LONGEST_STRING, c_char) :: buffer
        integer :: length

        length = c_topology_string(handle(list%slot), int(grid, c_int), size(grid, kind=c_int), &
                                   buffer, LONGEST_STRING)
        call report_on('list', list%slot, length, stat, errmsg)
        string = buffer(:max(0, length))
    end function

    ! QUDA's own string, byte for byte, as in ",topo=1122,order=102".
    function list_quda_topology_string(list, grid, stat, errmsg) result(string)
        class(visdev_list), intent(in) :: list
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string
        character(LONGEST_STRING, c_char) :: buffer
        integer :: length

        length = c_quda_topology_string(handle(list%slot), int(grid, c_int), size(grid, kind=c_int), &
                                        buffer, LONGEST_STRING)
        call report_on('list', list%slot, length, stat, errmsg)
        string = buffer(:max(0, length))
    end function

    ! Chooses this rank's devices.
    type(visdev_pick) function list_pick(list, options, stat, errmsg) result(pick)
        class(visdev_list), intent(in) :: list
        character(*), intent(in), optional :: options(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_ptr) :: given, picked
        integer :: status

        picked = c_null_ptr
        call convert(options, given, status)
        if (status == VISDEV_OK) status = c_pick_open(handle(list%slot), given, picked)
        call c_options_free(given)
        call report_on('list', list%slot, status, stat, errmsg)
        call read_pick(picked, pick)
        call c_pick_close(picked)
    end function

    ! Makes the picks of a node's `ranks` ranks. With the option "offers" these are the real ranks, which is how
    ! visdev_mpi_plan() works. Otherwise the plan is a preview of what each rank would get if all saw this list.
    ! The plan stays valid after the list is closed, and must itself be closed.
    type(visdev_plan) function list_plan(list, ranks, options, stat, errmsg) result(plan)
        class(visdev_list), intent(in) :: list
        integer, intent(in) :: ranks
        character(*), intent(in), optional :: options(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_ptr) :: given, opened
        integer :: status

        opened = c_null_ptr
        call convert(options, given, status)
        if (status == VISDEV_OK) status = c_plan_open(handle(list%slot), given, int(ranks, c_int), opened)
        call c_options_free(given)
        call report_on('list', list%slot, status, stat, errmsg)
        call fill_new_slot(opened, plan%slot)
    end function

    ! One line that tells the other local ranks what this one can take, for the option "offers". visdev_mpi.f90 uses it.
    function list_offer(list, options, stat, errmsg) result(offer)
        class(visdev_list), intent(in) :: list
        character(*), intent(in), optional :: options(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: offer
        type(c_ptr) :: given
        integer :: status, length

        call convert(options, given, status)
        ! Making an offer reads files, so the offer is made again only if it does not fit.
        length = merge(4096, status, status == VISDEV_OK)
        offer = ''
        do while (length >= len(offer))
            offer = repeat(' ', length + 1)
            length = c_offer(handle(list%slot), given, offer, len(offer, c_size_t))
        end do
        call c_options_free(given)
        call report_on('list', list%slot, length, stat, errmsg)
        offer = offer(:max(0, length))
    end function

    ! This rank's part of node_topology_string(), as in "3:1": the devices that `visdev run` gave the rank, or else its
    ! whole list. A list that is not open, or whose certainty is VISDEV_UNKNOWN, gives "".
    function list_rank_order(list) result(order)
        class(visdev_list), intent(in) :: list
        character(:), allocatable :: order
        character(kind=c_char) :: no_buffer(1)
        integer :: length

        length = c_rank_order(handle(list%slot), no_buffer, 0_c_size_t)
        order = repeat(' ', max(0, length) + 1)
        length = c_rank_order(handle(list%slot), order, len(order, c_size_t))
        order = order(:max(0, length))
    end function

    ! The topology string of a node whose ranks have no plan. `orders` has each local rank's rank_order(), separated by
    ! line ends. visdev_mpi_topology_string() gathers the orders and calls this function.
    function list_node_topology_string(list, orders, grid, stat, errmsg) result(string)
        class(visdev_list), intent(in) :: list
        character(*), intent(in) :: orders
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string
        character(LONGEST_STRING, c_char) :: buffer
        integer :: length

        length = c_node_topology_string(handle(list%slot), c_string(orders), int(grid, c_int), size(grid, kind=c_int), &
                                        buffer, LONGEST_STRING)
        call report_on('list', list%slot, length, stat, errmsg)
        string = buffer(:max(0, length))
    end function

    subroutine plan_close(plan)
        class(visdev_plan), intent(inout) :: plan

        call c_plan_close(handle(plan%slot))
        call empty_slot(plan%slot)
    end subroutine

    ! The number of ranks in the plan.
    integer function plan_count(plan)
        class(visdev_plan), intent(in) :: plan

        plan_count = max(0, int(c_plan_count(handle(plan%slot))))
    end function

    ! The pick of a rank, by its number on the node, which counts from 0.
    type(visdev_pick) function plan_pick(plan, local_rank, stat, errmsg) result(pick)
        class(visdev_plan), intent(in) :: plan
        integer, intent(in) :: local_rank
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_ptr) :: picked

        picked = c_plan_pick(handle(plan%slot), int(local_rank, c_int))
        call report_on('plan', plan%slot, status_of(picked), stat, errmsg)
        call read_pick(picked, pick)
    end function

    ! The pick of a rank, by its number in the communicator. A rank that is on another node, or is negative as
    ! MPI_PROC_NULL is, gives an empty pick whose local_rank is VISDEV_NONE. That is no failure.
    type(visdev_pick) function plan_find(plan, rank, stat, errmsg) result(pick)
        class(visdev_plan), intent(in) :: plan
        integer, intent(in) :: rank
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report_on('plan', plan%slot, VISDEV_OK, stat, errmsg)
        call read_pick(c_plan_find(handle(plan%slot), int(rank, c_int)), pick)
    end function

    ! How the first devices of two local ranks are connected: "same", "nvlink", "xgmi", or else their PCI distance,
    ! which is "PIX", "PXB", "PHB", "NODE" or "SYS". "" if one of the ranks has no device.
    ! The first call reads the links. For NVIDIA's GPUs it starts a process that asks NVML, unless "probe" is never.
    function plan_link(plan, local_rank, other_local_rank, stat, errmsg) result(link)
        class(visdev_plan), intent(in) :: plan
        integer, intent(in) :: local_rank, other_local_rank
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: link
        type(c_ptr) :: name

        name = c_plan_link(handle(plan%slot), int(local_rank, c_int), int(other_local_rank, c_int))
        call report_on('plan', plan%slot, status_of(name), stat, errmsg)
        call read_text(name, link)
    end function

    ! The process grid and the ranks' devices by local rank, as in ",topo=1x1x1x4,order=0:5:3:6".
    function plan_topology_string(plan, grid, stat, errmsg) result(string)
        class(visdev_plan), intent(in) :: plan
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string
        character(LONGEST_STRING, c_char) :: buffer
        integer :: length

        length = c_plan_topology_string(handle(plan%slot), int(grid, c_int), size(grid, kind=c_int), &
                                        buffer, LONGEST_STRING)
        call report_on('plan', plan%slot, length, stat, errmsg)
        string = buffer(:max(0, length))
    end function

    ! The list's notes, then those on the ranks and on their NICs.
    function plan_notes(plan) result(notes)
        class(visdev_plan), intent(in) :: plan
        type(visdev_note), allocatable :: notes(:)

        call read_notes(handle(plan%slot), OF_PLAN, notes)
    end function

    ! Stores a list or a plan that has just been opened. If `opened` is NULL, the slot keeps the library's last error.
    subroutine fill_new_slot(opened, slot)
        type(c_ptr), intent(in) :: opened
        integer, intent(out) :: slot
        type(table_slot), allocatable :: larger(:)

        if (.not. allocated(table)) allocate (table(8))
        if (slots_used == size(table)) then
            allocate (larger(2*slots_used))
            larger(:slots_used) = table
            call move_alloc(larger, table)
        end if
        slots_used = slots_used + 1
        slot = slots_used
        table(slot)%handle = opened
        if (.not. c_associated(opened)) call read_text(c_last_error(), table(slot)%failure)
    end subroutine

    subroutine empty_slot(slot)
        integer, intent(in) :: slot

        if (slot == 0) return
        table(slot)%handle = c_null_ptr
        if (allocated(table(slot)%failure)) deallocate (table(slot)%failure)
    end subroutine

    ! NULL if the list or plan in this slot is not open.
    type(c_ptr) function handle(slot)
        integer, intent(in) :: slot

        handle = c_null_ptr
        if (slot > 0) handle = table(slot)%handle
    end function

    ! The status of a C function that returns NULL for a bad argument.
    integer function status_of(pointer)
        type(c_ptr), intent(in) :: pointer

        status_of = merge(VISDEV_OK, VISDEV_ERROR_ARGUMENT, c_associated(pointer))
    end function

    ! As `report`, for a call on a list or a plan. If that is not open, C would only say that a pointer is NULL.
    subroutine report_on(noun, slot, status, stat, errmsg)
        character(*), intent(in) :: noun
        integer, intent(in) :: slot, status
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: sentence

        if (c_associated(handle(slot))) then
            call report(status, stat, errmsg)
            return
        end if
        sentence = 'the '//noun//' is not open'
        if (slot > 0) then
            if (allocated(table(slot)%failure)) sentence = sentence//', after this error: '//table(slot)%failure
        end if
        call report(int(c_set_error(int(VISDEV_ERROR_ARGUMENT, c_int), c_string(sentence))), stat, errmsg)
    end subroutine

    ! Reports the result of a C function. The cause of a failure is the library's last error.
    subroutine report(status, stat, errmsg)
        integer, intent(in) :: status
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: sentence

        sentence = ''
        if (status < VISDEV_NONE) call read_text(c_last_error(), sentence)
        call visdev_report_(status, sentence, stat, errmsg)
    end subroutine

    ! Sets `stat`, and after a failure `errmsg`. A failure with no `stat` prints `sentence` and stops the program.
    subroutine visdev_report_(status, sentence, stat, errmsg)
        integer, intent(in) :: status
        character(*), intent(in) :: sentence
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        if (present(stat)) stat = merge(status, VISDEV_OK, status < VISDEV_NONE)
        if (status >= VISDEV_NONE) return
        if (present(errmsg)) errmsg = sentence
        if (present(stat)) return
        write (error_unit, '(2a)') 'visdev: ', trim(sentence)
        flush (error_unit)
        error stop 1
    end subroutine

    ! `given` is the caller's to free, after a failure too.
    subroutine convert(options, given, status)
        character(*), intent(in), optional :: options(:)
        type(c_ptr), intent(out) :: given
        integer, intent(out) :: status
        integer :: at, equals

        given = c_options_new()
        status = VISDEV_OK
        if (.not. present(options)) return
        do at = 1, size(options)
            equals = index(options(at), '=')
            if (equals > 0) then
                status = c_options_set(given, c_string(options(at) (:equals - 1)), c_string(options(at) (equals + 1:)))
            else if (options(at) /= '') then
                status = c_set_error(int(VISDEV_ERROR_ARGUMENT, c_int), c_string('an option is not key=value'))
            end if
            if (status /= VISDEV_OK) return
        end do
    end subroutine

    integer function set_env(given, env)
        type(c_ptr), intent(in) :: given
        character(*), intent(in) :: env(:)
        character(kind=c_char), allocatable, target :: entries(:, :)
        type(c_ptr) :: pointers(size(env) + 1)
        integer :: at, used

        allocate (entries(len(env) + 1, size(env)))
        pointers = c_null_ptr
        used = 0
        do at = 1, size(env)
            if (env(at) == '') cycle
            used = used + 1
            entries(:len_trim(env(at)) + 1, at) = c_string(env(at))
            pointers(used) = c_loc(entries(1, at))
        end do
        set_env = c_options_set_env(given, pointers)
    end function

    ! With a bad ordinal, every fact is absent.
    subroutine read_device(list, ordinal, device)
        type(c_ptr), intent(in) :: list
        integer(c_int), intent(in) :: ordinal
        type(visdev_device), intent(out) :: device

        if (c_index(list, ordinal) >= VISDEV_NONE) device%ordinal = ordinal
        device%index = number(c_index(list, ordinal))
        device%part = number(c_part(list, ordinal))
        device%numa = number(c_numa(list, ordinal))
        call read_text(c_key(list, ordinal), device%key)
        call read_text(c_pci(list, ordinal), device%pci)
        call read_text(c_uuid(list, ordinal), device%uuid)
        call read_text(c_vendor(list, ordinal), device%vendor)
        call read_text(c_name(list, ordinal), device%name)
        call read_text(c_cpus(list, ordinal), device%cpus)
        call read_text(c_device_node(list, ordinal), device%device_node)
        device%nvml_index = number(c_nvml_index(list, ordinal))
        device%integrated = c_is_integrated(list, ordinal) == 1
    end subroutine

    ! NULL gives an empty pick, in which every fact is absent.
    subroutine read_pick(picked, pick)
        type(c_ptr), intent(in) :: picked
        type(visdev_pick), intent(out) :: pick
        integer(c_int), parameter :: first = 0
        integer(c_int) :: at

        allocate (pick%ordinals(max(0, int(c_pick_count(picked)))))
        do at = 1, int(size(pick%ordinals), c_int)
            pick%ordinals(at) = c_pick_device(picked, at - 1_c_int)
        end do
        pick%ordinal = number(c_pick_device(picked, first))
        pick%index = number(c_pick_index(picked, first))
        pick%part = number(c_pick_part(picked, first))
        call read_text(c_pick_key(picked, first), pick%key)
        call read_text(c_pick_pci(picked, first), pick%pci)
        call read_text(c_pick_uuid(picked, first), pick%uuid)
        pick%sharers = number(c_pick_sharers(picked))
        pick%local_rank = number(c_pick_local_rank(picked))
        pick%local_size = number(c_pick_local_size(picked))
        call read_text(c_pick_cpus(picked), pick%cpus)
        call read_notes(picked, OF_PICK, pick%notes)
    end subroutine

    subroutine read_notes(owner, owner_kind, notes)
        type(c_ptr), intent(in) :: owner
        integer, intent(in) :: owner_kind
        type(visdev_note), allocatable, intent(out) :: notes(:)
        type(c_ptr) :: note
        integer(c_int) :: count, at

        count = 0
        do while (c_associated(note_at(count)))
            count = count + 1_c_int
        end do
        allocate (notes(count))
        do at = 1, count
            note = note_at(at - 1_c_int)
            notes(at)%severity = c_note_severity(note)
            call read_text(c_note_code(note), notes(at)%code)
            call read_text(c_note_message(note), notes(at)%message)
            call read_text(c_note_variable(note), notes(at)%variable)
        end do
    contains
        type(c_ptr) function note_at(position)
            integer(c_int), intent(in) :: position

            select case (owner_kind)
            case (OF_PICK)
                note_at = c_pick_note(owner, position)
            case (OF_PLAN)
                note_at = c_plan_note(owner, position)
            case default
                note_at = c_list_note(owner, position)
            end select
        end function
    end subroutine

    ! NULL gives "".
    subroutine read_text(pointer, text)
        type(c_ptr), intent(in) :: pointer
        character(:), allocatable, intent(out) :: text
        character(kind=c_char), pointer :: letters(:)

        text = ''
        if (.not. c_associated(pointer)) return
        call c_f_pointer(pointer, letters, [strlen(pointer)])
        text = transfer(letters, repeat(' ', size(letters)))
    end subroutine

    integer function number(fact)
        integer(c_int), intent(in) :: fact

        number = max(VISDEV_NONE, int(fact))
    end function

    function c_string(text)
        character(*), intent(in) :: text
        character(kind=c_char) :: c_string(len_trim(text) + 1)

        c_string = transfer(trim(text)//c_null_char, c_string)
    end function
end module visdev
