! visdev for Fortran 2008: finds out which GPUs this process will see, and chooses a GPU for each MPI rank.
! SPDX-License-Identifier: MIT OR Apache-2.0
!
! This module wraps the C interface in visdev.h, which lists the options and defines the terms mask, ordinal, index and
! part. Compile this file with your program, and link with -lvisdev. MPI programs also need visdev_mpi.f90.
!
!     type(visdev_list) :: gpus
!     type(visdev_device) :: gpu
!
!     call gpus%open()
!     do ordinal = 0, gpus%count() - 1
!         gpu = gpus%device(ordinal)
!         print *, gpu%uuid
!     end do
!     call gpus%close()
!
! - Errors work as they do for `allocate`. A failure sets the optional arguments `stat` and `errmsg`. If `stat` is
!   absent, a failure prints its message and stops the program.
! - Devices, notes and picks are plain values. A component that is unknown or does not apply is "" or VISDEV_NONE.
! - Lists and plans must be closed. A copy refers to the same list or plan as the original, so closing either one
!   closes both.
! - No thread may use a list or a plan while another thread is opening a list or creating a plan.
! - Options are strings of the form "key=value", such as options=['policy=closest']. visdev_options_set() in visdev.h
!   lists the keys. Trailing spaces are ignored.
! - Names that end with an underscore are internal. They are public only so that visdev_mpi.f90 can use them.
!
! This file has four parts: the public types, the C interfaces, the types' procedures, and private helpers. A procedure
! such as gpus%pick() is documented where it is defined, under a name such as list_pick.
module visdev
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env, only: error_unit
    implicit none
    private
    public :: visdev_report_

    ! visdev.h describes these constants.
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

    ! A GPU, or a part of a GPU.
    type, public :: visdev_device
        ! The device number to pass to the runtime's API. Ordinals start at 0.
        integer :: ordinal = VISDEV_NONE
        ! The card's position among its vendor's cards, by PCI address. No mask or cgroup changes the index.
        integer :: index = VISDEV_NONE
        ! The number of the Intel tile, AMD partition or MIG GPU instance. VISDEV_NONE for a whole card.
        integer :: part = VISDEV_NONE
        integer :: numa = VISDEV_NONE
        ! A string that identifies the device on its node, such as "0000:18:00.0/1".
        character(:), allocatable :: key
        character(:), allocatable :: pci, uuid, vendor, name
        ! The CPUs near the device, such as "16-31,80-95".
        character(:), allocatable :: cpus
        ! The device file that a container needs, such as "/dev/nvidia2".
        character(:), allocatable :: device_node
        ! The card's number in nvidia-smi, which counts only the GPUs that this process may use.
        integer :: nvml_index = VISDEV_NONE
        ! Whether this is the integrated GPU of a desktop or laptop processor.
        logical :: integrated = .false.
    end type

    ! A message about a result: a mistake in a mask, an assumption that visdev made, or other useful information.
    type, public :: visdev_note
        integer :: severity = VISDEV_SEVERITY_INFO
        ! The kind of note, such as "double-filter"; the text for people; and the environment variable that it is about.
        character(:), allocatable :: code, message, variable
    end type

    ! The devices and CPUs that were chosen for one rank.
    type, public :: visdev_pick
        ! The device number to pass to the runtime's API. This is the first element of `ordinals`.
        integer :: ordinal = VISDEV_NONE
        ! The rank's number on its node, and the number of ranks on the node.
        integer :: local_rank = VISDEV_NONE, local_size = VISDEV_NONE
        ! The ordinals of all the rank's devices. For another rank's pick in a plan, these are ordinals in the caller's
        ! list, and a device that the caller cannot see has VISDEV_NONE.
        integer, allocatable :: ordinals(:)
        ! The rank's share of the CPUs near its devices, such as "48-55,112-119".
        character(:), allocatable :: cpus
        type(visdev_note), allocatable :: notes(:)
        ! These five components identify the first device, as in visdev_device, even if the caller cannot see it.
        integer :: index = VISDEV_NONE, part = VISDEV_NONE
        character(:), allocatable :: key, pci, uuid
        ! How many ranks on the node use the first device, including this rank. VISDEV_NONE if the rank has no device,
        ! or if it picked alone and cannot know what the other ranks chose.
        integer :: sharers = VISDEV_NONE
    end type

    ! The picks of all the ranks on one node, from gpus%plan() or visdev_mpi_plan(). A plan that is not open is empty.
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

    ! The devices that one runtime will show. A list that is not open is empty, and its certainty is VISDEV_UNKNOWN.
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

    ! A buffer of this size holds any topology string and its terminating NUL.
    integer(c_size_t), parameter :: STRING_CAPACITY = 256

    ! The kinds of C object that read_notes can read notes from.
    integer, parameter :: OWNER_LIST = 1, OWNER_PICK = 2, OWNER_PLAN = 3

    ! Fortran copies objects on assignment, so a C pointer inside a list or plan would dangle once a copy was closed. A
    ! list or plan therefore holds a position in `table`, called its slot, and the table holds the pointer. Closing
    ! clears the slot for all the copies. Slots are never reused, and slot 0 means "never opened".
    type :: table_slot
        type(c_ptr) :: handle = c_null_ptr
        ! The error message, if the list or plan failed to open. Later calls on the list or plan repeat the message.
        character(:), allocatable :: failure
    end type
    type(table_slot), allocatable, save :: table(:)
    integer, save :: slots_used = 0

    ! The C functions of visdev.h, with the prefix c_ in place of visdev_. Each interface is written out in full,
    ! because gfortran 12 drops the VALUE attribute from a procedure that takes its interface from another.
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
        integer(c_int) function c_set_error(status, message) bind(c, name="visdev_set_error")
            import
            integer(c_int), value :: status
            character(kind=c_char), intent(in) :: message(*)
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

    ! Finds the visible GPUs. If the list is already open, it is closed first.
    !
    ! `env` holds "NAME=value" strings to use instead of the process's own environment. A node with no GPU, or a
    ! malformed mask, is not a failure: check certainty() and notes().
    subroutine list_open(list, options, env, stat, errmsg)
        class(visdev_list), intent(inout) :: list
        character(*), intent(in), optional :: options(:), env(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_ptr) :: c_options, opened
        integer :: status

        call list%close()
        opened = c_null_ptr
        call to_c_options(options, c_options, status)
        if (status == VISDEV_OK .and. present(env)) status = set_env(c_options, env)
        if (status == VISDEV_OK) status = c_open(c_options, opened)
        call c_options_free(c_options)
        call report(status, stat, errmsg)
        call store_in_new_slot(opened, list%slot)
    end subroutine

    subroutine list_close(list)
        class(visdev_list), intent(inout) :: list

        call c_close(handle(list%slot))
        call clear_slot(list%slot)
    end subroutine

    integer function list_count(list)
        class(visdev_list), intent(in) :: list

        list_count = max(0, int(c_count(handle(list%slot))))
    end function

    ! Returns VISDEV_EXACT, VISDEV_ASSUMED or VISDEV_UNKNOWN.
    integer function list_certainty(list)
        class(visdev_list), intent(in) :: list

        list_certainty = c_certainty(handle(list%slot))
        if (list_certainty < 0) list_certainty = VISDEV_UNKNOWN
    end function

    ! Returns mistakes in the masks, assumptions and other information, with the most severe first.
    function list_notes(list) result(notes)
        class(visdev_list), intent(in) :: list
        type(visdev_note), allocatable :: notes(:)

        call read_notes(handle(list%slot), OWNER_LIST, notes)
    end function

    ! Returns the device with this ordinal, from 0 to count() - 1.
    type(visdev_device) function list_device(list, ordinal, stat, errmsg) result(device)
        class(visdev_list), intent(in) :: list
        integer, intent(in) :: ordinal
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report_for('list', list%slot, int(c_index(handle(list%slot), int(ordinal, c_int))), stat, errmsg)
        call read_device(handle(list%slot), int(ordinal, c_int), device)
    end function

    ! Returns the device that `selector` matches, and fails unless exactly one does. visdev_find() lists the selectors.
    type(visdev_device) function list_find(list, selector, stat, errmsg) result(device)
        class(visdev_list), intent(in) :: list
        character(*), intent(in) :: selector
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        integer(c_int) :: ordinal

        ordinal = c_find(handle(list%slot), c_string(selector))
        call report_for('list', list%slot, int(ordinal), stat, errmsg)
        call read_device(handle(list%slot), ordinal, device)
    end function

    ! Returns a key for a tuning cache that describes the process grid and the order of the devices, such as
    ! ",topo=1x1x2x2,order=3:1:0.1".
    function list_topology_string(list, grid, stat, errmsg) result(string)
        class(visdev_list), intent(in) :: list
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string
        character(STRING_CAPACITY, c_char) :: buffer
        integer :: length

        length = c_topology_string(handle(list%slot), int(grid, c_int), size(grid, kind=c_int), &
                                   buffer, STRING_CAPACITY)
        call report_for('list', list%slot, length, stat, errmsg)
        string = buffer(:max(0, length))
    end function

    ! Returns exactly the topology string that QUDA would build, such as ",topo=1122,order=102".
    function list_quda_topology_string(list, grid, stat, errmsg) result(string)
        class(visdev_list), intent(in) :: list
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string
        character(STRING_CAPACITY, c_char) :: buffer
        integer :: length

        length = c_quda_topology_string(handle(list%slot), int(grid, c_int), size(grid, kind=c_int), &
                                        buffer, STRING_CAPACITY)
        call report_for('list', list%slot, length, stat, errmsg)
        string = buffer(:max(0, length))
    end function

    ! Chooses this rank's devices, using the local rank from the launcher's variables. MPI programs should call
    ! visdev_mpi_pick() or visdev_mpi_plan() instead, which also compare the ranks' masks and CPUs.
    type(visdev_pick) function list_pick(list, options, stat, errmsg) result(pick)
        class(visdev_list), intent(in) :: list
        character(*), intent(in), optional :: options(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_ptr) :: c_options, picked
        integer :: status

        picked = c_null_ptr
        call to_c_options(options, c_options, status)
        if (status == VISDEV_OK) status = c_pick_open(handle(list%slot), c_options, picked)
        call c_options_free(c_options)
        call report_for('list', list%slot, status, stat, errmsg)
        call read_pick(picked, pick)
        call c_pick_close(picked)
    end function

    ! Returns the picks of `ranks` ranks on one node. With the option "offers", which visdev_mpi_plan() sets, the plan
    ! is for the real ranks. Otherwise the plan is a preview of what each rank would get if they all saw this list. The
    ! plan stays valid after the list is closed, and must be closed separately.
    type(visdev_plan) function list_plan(list, ranks, options, stat, errmsg) result(plan)
        class(visdev_list), intent(in) :: list
        integer, intent(in) :: ranks
        character(*), intent(in), optional :: options(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_ptr) :: c_options, opened
        integer :: status

        opened = c_null_ptr
        call to_c_options(options, c_options, status)
        if (status == VISDEV_OK) status = c_plan_open(handle(list%slot), c_options, int(ranks, c_int), opened)
        call c_options_free(c_options)
        call report_for('list', list%slot, status, stat, errmsg)
        call store_in_new_slot(opened, plan%slot)
    end function

    ! Returns one line of text that describes this rank's devices and CPUs to the other ranks on its node.
    ! visdev_mpi.f90 gathers these lines into the option "offers".
    function list_offer(list, options, stat, errmsg) result(offer)
        class(visdev_list), intent(in) :: list
        character(*), intent(in), optional :: options(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: offer
        type(c_ptr) :: c_options
        integer :: status, length

        call to_c_options(options, c_options, status)
        ! Start with a large buffer instead of asking for the length first, because each c_offer() reads files.
        length = merge(4096, status, status == VISDEV_OK)
        offer = ''
        do while (length >= len(offer))
            offer = repeat(' ', length + 1)
            length = c_offer(handle(list%slot), c_options, offer, len(offer, c_size_t))
        end do
        call c_options_free(c_options)
        call report_for('list', list%slot, length, stat, errmsg)
        offer = offer(:max(0, length))
    end function

    ! Returns this rank's contribution to node_topology_string(), such as "3:1". This lists the devices that `visdev
    ! run` gave the rank, or otherwise its whole list. Returns "" if the list is not open, or if its certainty is
    ! VISDEV_UNKNOWN.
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

    ! Returns the topology string of a node whose ranks have no plan. `orders` holds each local rank's rank_order(),
    ! separated by newlines. visdev_mpi_topology_string() gathers the orders and calls this function.
    function list_node_topology_string(list, orders, grid, stat, errmsg) result(string)
        class(visdev_list), intent(in) :: list
        character(*), intent(in) :: orders
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string
        character(STRING_CAPACITY, c_char) :: buffer
        integer :: length

        length = c_node_topology_string(handle(list%slot), c_string(orders), int(grid, c_int), size(grid, kind=c_int), &
                                        buffer, STRING_CAPACITY)
        call report_for('list', list%slot, length, stat, errmsg)
        string = buffer(:max(0, length))
    end function

    subroutine plan_close(plan)
        class(visdev_plan), intent(inout) :: plan

        call c_plan_close(handle(plan%slot))
        call clear_slot(plan%slot)
    end subroutine

    ! Returns the number of ranks in the plan.
    integer function plan_count(plan)
        class(visdev_plan), intent(in) :: plan

        plan_count = max(0, int(c_plan_count(handle(plan%slot))))
    end function

    ! Returns the pick of a rank, given its number on the node. Local ranks start at 0.
    type(visdev_pick) function plan_pick(plan, local_rank, stat, errmsg) result(pick)
        class(visdev_plan), intent(in) :: plan
        integer, intent(in) :: local_rank
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_ptr) :: picked

        picked = c_plan_pick(handle(plan%slot), int(local_rank, c_int))
        call report_for('plan', plan%slot, status_of(picked), stat, errmsg)
        call read_pick(picked, pick)
    end function

    ! Returns the pick of a rank, given its number in the communicator. If the rank is on another node, or is negative
    ! as MPI_PROC_NULL is, the result is an empty pick whose local_rank is VISDEV_NONE. That is not a failure.
    type(visdev_pick) function plan_find(plan, rank, stat, errmsg) result(pick)
        class(visdev_plan), intent(in) :: plan
        integer, intent(in) :: rank
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report_for('plan', plan%slot, VISDEV_OK, stat, errmsg)
        call read_pick(c_plan_find(handle(plan%slot), int(rank, c_int)), pick)
    end function

    ! Returns how the first devices of two local ranks are connected, or "" if either rank has no device. The result is
    ! "same", "nvlink", "xgmi", or otherwise the PCI distance: "PIX", "PXB", "PHB", "NODE" or "SYS". The first call
    ! reads the links. For NVIDIA GPUs it asks NVML in a child process, unless the option "probe" is never.
    function plan_link(plan, local_rank, other_local_rank, stat, errmsg) result(link)
        class(visdev_plan), intent(in) :: plan
        integer, intent(in) :: local_rank, other_local_rank
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: link
        type(c_ptr) :: name

        name = c_plan_link(handle(plan%slot), int(local_rank, c_int), int(other_local_rank, c_int))
        call report_for('plan', plan%slot, status_of(name), stat, errmsg)
        call read_text(name, link)
    end function

    ! Returns a key for a tuning cache that describes the process grid and each local rank's devices, such as
    ! ",topo=1x1x1x4,order=0:5:3:6".
    function plan_topology_string(plan, grid, stat, errmsg) result(string)
        class(visdev_plan), intent(in) :: plan
        integer, intent(in) :: grid(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: string
        character(STRING_CAPACITY, c_char) :: buffer
        integer :: length

        length = c_plan_topology_string(handle(plan%slot), int(grid, c_int), size(grid, kind=c_int), &
                                        buffer, STRING_CAPACITY)
        call report_for('plan', plan%slot, length, stat, errmsg)
        string = buffer(:max(0, length))
    end function

    ! Returns the list's notes, followed by notes about the ranks and their NICs.
    function plan_notes(plan) result(notes)
        class(visdev_plan), intent(in) :: plan
        type(visdev_note), allocatable :: notes(:)

        call read_notes(handle(plan%slot), OWNER_PLAN, notes)
    end function

    ! ==== Private helpers ====

    ! Stores the C pointer of a new list or plan in the table. If `opened` is NULL, stores the library's last error.
    subroutine store_in_new_slot(opened, slot)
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

    subroutine clear_slot(slot)
        integer, intent(in) :: slot

        if (slot == 0) return
        table(slot)%handle = c_null_ptr
        if (allocated(table(slot)%failure)) deallocate (table(slot)%failure)
    end subroutine

    ! Returns the C pointer in a slot, or NULL if the list or plan is not open.
    type(c_ptr) function handle(slot)
        integer, intent(in) :: slot

        handle = c_null_ptr
        if (slot > 0) handle = table(slot)%handle
    end function

    ! Returns a status for the result of a C function that signals an invalid argument with NULL.
    integer function status_of(pointer)
        type(c_ptr), intent(in) :: pointer

        status_of = merge(VISDEV_OK, VISDEV_ERROR_ARGUMENT, c_associated(pointer))
    end function

    ! Works like `report`, for a call on the list or plan in `slot`. `noun` is "list" or "plan". If the object is not
    ! open, the message says so, because the C library would only report a NULL pointer.
    subroutine report_for(noun, slot, status, stat, errmsg)
        character(*), intent(in) :: noun
        integer, intent(in) :: slot, status
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: message

        if (c_associated(handle(slot))) then
            call report(status, stat, errmsg)
            return
        end if
        message = 'the '//noun//' is not open'
        if (slot > 0) then
            if (allocated(table(slot)%failure)) message = message//', after this error: '//table(slot)%failure
        end if
        call report(int(c_set_error(int(VISDEV_ERROR_ARGUMENT, c_int), c_string(message))), stat, errmsg)
    end subroutine

    ! Reports the result of a C function through `stat` and `errmsg`. The message is the library's last error.
    subroutine report(status, stat, errmsg)
        integer, intent(in) :: status
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: message

        message = ''
        if (status < VISDEV_NONE) call read_text(c_last_error(), message)
        call visdev_report_(status, message, stat, errmsg)
    end subroutine

    ! Sets `stat`, and also `errmsg` if `status` is a failure. If `stat` is absent, a failure prints `sentence` and
    ! stops the program.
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

    ! Converts "key=value" strings to a C options object. The caller must free `c_options`, even after a failure.
    subroutine to_c_options(options, c_options, status)
        character(*), intent(in), optional :: options(:)
        type(c_ptr), intent(out) :: c_options
        integer, intent(out) :: status
        integer :: i, equals

        c_options = c_options_new()
        status = VISDEV_OK
        if (.not. present(options)) return
        do i = 1, size(options)
            equals = index(options(i), '=')
            if (equals > 0) then
                status = c_options_set(c_options, c_string(options(i) (:equals - 1)), &
                                       c_string(options(i) (equals + 1:)))
            else if (options(i) /= '') then
                status = c_set_error(int(VISDEV_ERROR_ARGUMENT, c_int), c_string('an option is not key=value'))
            end if
            if (status /= VISDEV_OK) return
        end do
    end subroutine

    ! Passes `env` to the C library as a NULL-terminated array of C strings, skipping blank entries. Returns the status.
    integer function set_env(c_options, env)
        type(c_ptr), intent(in) :: c_options
        character(*), intent(in) :: env(:)
        character(kind=c_char), allocatable, target :: entries(:, :)
        type(c_ptr) :: pointers(size(env) + 1)
        integer :: i, used

        allocate (entries(len(env) + 1, size(env)))
        pointers = c_null_ptr
        used = 0
        do i = 1, size(env)
            if (env(i) == '') cycle
            used = used + 1
            entries(:len_trim(env(i)) + 1, i) = c_string(env(i))
            pointers(used) = c_loc(entries(1, i))
        end do
        set_env = c_options_set_env(c_options, pointers)
    end function

    ! Copies a device out of the C library. An invalid ordinal gives an empty device.
    subroutine read_device(list, ordinal, device)
        type(c_ptr), intent(in) :: list
        integer(c_int), intent(in) :: ordinal
        type(visdev_device), intent(out) :: device

        if (c_index(list, ordinal) >= VISDEV_NONE) device%ordinal = ordinal
        device%index = int_or_none(c_index(list, ordinal))
        device%part = int_or_none(c_part(list, ordinal))
        device%numa = int_or_none(c_numa(list, ordinal))
        call read_text(c_key(list, ordinal), device%key)
        call read_text(c_pci(list, ordinal), device%pci)
        call read_text(c_uuid(list, ordinal), device%uuid)
        call read_text(c_vendor(list, ordinal), device%vendor)
        call read_text(c_name(list, ordinal), device%name)
        call read_text(c_cpus(list, ordinal), device%cpus)
        call read_text(c_device_node(list, ordinal), device%device_node)
        device%nvml_index = int_or_none(c_nvml_index(list, ordinal))
        device%integrated = c_is_integrated(list, ordinal) == 1
    end subroutine

    ! Copies a pick out of the C library. NULL gives an empty pick.
    subroutine read_pick(picked, pick)
        type(c_ptr), intent(in) :: picked
        type(visdev_pick), intent(out) :: pick
        integer(c_int), parameter :: first = 0
        integer(c_int) :: i

        allocate (pick%ordinals(max(0, int(c_pick_count(picked)))))
        do i = 1, int(size(pick%ordinals), c_int)
            pick%ordinals(i) = c_pick_device(picked, i - 1_c_int)
        end do
        pick%ordinal = int_or_none(c_pick_device(picked, first))
        pick%index = int_or_none(c_pick_index(picked, first))
        pick%part = int_or_none(c_pick_part(picked, first))
        call read_text(c_pick_key(picked, first), pick%key)
        call read_text(c_pick_pci(picked, first), pick%pci)
        call read_text(c_pick_uuid(picked, first), pick%uuid)
        pick%sharers = int_or_none(c_pick_sharers(picked))
        pick%local_rank = int_or_none(c_pick_local_rank(picked))
        pick%local_size = int_or_none(c_pick_local_size(picked))
        call read_text(c_pick_cpus(picked), pick%cpus)
        call read_notes(picked, OWNER_PICK, pick%notes)
    end subroutine

    subroutine read_notes(owner, owner_kind, notes)
        type(c_ptr), intent(in) :: owner
        integer, intent(in) :: owner_kind
        type(visdev_note), allocatable, intent(out) :: notes(:)
        type(c_ptr) :: note
        integer(c_int) :: count, i

        count = 0
        do while (c_associated(note_at(count)))
            count = count + 1_c_int
        end do
        allocate (notes(count))
        do i = 1, count
            note = note_at(i - 1_c_int)
            notes(i)%severity = c_note_severity(note)
            call read_text(c_note_code(note), notes(i)%code)
            call read_text(c_note_message(note), notes(i)%message)
            call read_text(c_note_variable(note), notes(i)%variable)
        end do
    contains
        type(c_ptr) function note_at(position)
            integer(c_int), intent(in) :: position

            select case (owner_kind)
            case (OWNER_PICK)
                note_at = c_pick_note(owner, position)
            case (OWNER_PLAN)
                note_at = c_plan_note(owner, position)
            case default
                note_at = c_list_note(owner, position)
            end select
        end function
    end subroutine

    ! Copies a C string. NULL gives "".
    subroutine read_text(pointer, text)
        type(c_ptr), intent(in) :: pointer
        character(:), allocatable, intent(out) :: text
        character(kind=c_char), pointer :: chars(:)

        text = ''
        if (.not. c_associated(pointer)) return
        call c_f_pointer(pointer, chars, [strlen(pointer)])
        text = transfer(chars, repeat(' ', size(chars)))
    end subroutine

    ! Converts the result of a C getter. A failure becomes VISDEV_NONE.
    integer function int_or_none(value)
        integer(c_int), intent(in) :: value

        int_or_none = max(VISDEV_NONE, int(value))
    end function

    ! Returns `text` without its trailing spaces, and with a terminating NUL.
    function c_string(text)
        character(*), intent(in) :: text
        character(kind=c_char) :: c_string(len_trim(text) + 1)

        c_string = transfer(trim(text)//c_null_char, c_string)
    end function
end module visdev
