# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_visdev_global_optspecs
    string join \n json runtime= node= root= probe-timeout= probe= pid= h/help V/version
end

function __fish_visdev_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_visdev_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_visdev_using_subcommand
    set -l cmd (__fish_visdev_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c visdev -n "__fish_visdev_needs_command" -l runtime -d 'Whose view to give; nvidia, amd, rocm and intel work too [default: $VISDEV_RUNTIME, else auto]' -r -f -a "auto\t''
cuda\t''
hip\t''
rocr\t''
level-zero\t''
opencl\t''
sycl\t''
all\t''"
complete -c visdev -n "__fish_visdev_needs_command" -l node -d 'A file from `visdev capture`, or example:nvidia, example:amd or example:intel' -r -F
complete -c visdev -n "__fish_visdev_needs_command" -l root -d 'A folder that stands for / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_needs_command" -l probe-timeout -d 'How long the runtime may take to answer [default: $VISDEV_PROBE_TIMEOUT, else 15]' -r
complete -c visdev -n "__fish_visdev_needs_command" -l probe -d 'When to ask the real runtime [default: $VISDEV_PROBE, else auto; never with --root or --node]' -r -f -a "auto\t''
always\t''
never\t''
in-process\t''"
complete -c visdev -n "__fish_visdev_needs_command" -l pid -d 'Answer for this running process, by its environment and its files' -r
complete -c visdev -n "__fish_visdev_needs_command" -l json -d 'Print one line of JSON'
complete -c visdev -n "__fish_visdev_needs_command" -s h -l help -d 'Print help'
complete -c visdev -n "__fish_visdev_needs_command" -s V -l version -d 'Print version'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "list" -d 'List the visible GPUs'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "explain" -d 'Account for every GPU: what each mask does, why one is missing, and how to fix it'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "status" -d 'Show which GPUs are free, who has the others, and who is waiting'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "ps" -d 'Show which processes see, have open, use and claim which GPUs'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "verify" -d 'Compare the prediction with the real runtime\'s answer'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "env" -d 'Print shell lines for the plainest masks that give this list, or a part of it'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "capture" -d 'Print this node and its GPU variables as a file for --node'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "topo" -d 'Show the links and distances between GPUs and NICs, with NUMA nodes and CPUs'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "string" -d 'Print the topology string for a tuning cache'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "plan" -d 'Show each rank\'s devices, CPUs, memory and NICs before a job is submitted'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "pick" -d 'Choose this rank\'s devices'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "run" -d 'Bind this rank to its devices, then run a program in visdev\'s place'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "check" -d 'Check the picks of a whole job, in its output or its logs'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "claim" -d 'Claim devices for the parent process, as Python\'s visdev.claim() does'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c visdev -n "__fish_visdev_using_subcommand list" -l runtime -d 'Whose view to give; nvidia, amd, rocm and intel work too [default: $VISDEV_RUNTIME, else auto]' -r -f -a "auto\t''
cuda\t''
hip\t''
rocr\t''
level-zero\t''
opencl\t''
sycl\t''
all\t''"
complete -c visdev -n "__fish_visdev_using_subcommand list" -l node -d 'A file from `visdev capture`, or example:nvidia, example:amd or example:intel' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand list" -l root -d 'A folder that stands for / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand list" -l probe-timeout -d 'How long the runtime may take to answer [default: $VISDEV_PROBE_TIMEOUT, else 15]' -r
complete -c visdev -n "__fish_visdev_using_subcommand list" -l probe -d 'When to ask the real runtime [default: $VISDEV_PROBE, else auto; never with --root or --node]' -r -f -a "auto\t''
always\t''
never\t''
in-process\t''"
complete -c visdev -n "__fish_visdev_using_subcommand list" -l pid -d 'Answer for this running process, by its environment and its files' -r
complete -c visdev -n "__fish_visdev_using_subcommand list" -l json -d 'Print one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand list" -s h -l help -d 'Print help'
complete -c visdev -n "__fish_visdev_using_subcommand explain" -l runtime -d 'Whose view to give; nvidia, amd, rocm and intel work too [default: $VISDEV_RUNTIME, else auto]' -r -f -a "auto\t''
cuda\t''
hip\t''
rocr\t''
level-zero\t''
opencl\t''
sycl\t''"
complete -c visdev -n "__fish_visdev_using_subcommand explain" -l node -d 'A file from `visdev capture`, or example:nvidia, example:amd or example:intel' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand explain" -l root -d 'A folder that stands for / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand explain" -l probe-timeout -d 'How long the runtime may take to answer [default: $VISDEV_PROBE_TIMEOUT, else 15]' -r
complete -c visdev -n "__fish_visdev_using_subcommand explain" -l probe -d 'When to ask the real runtime [default: $VISDEV_PROBE, else auto; never with --root or --node]' -r -f -a "auto\t''
always\t''
never\t''
in-process\t''"
complete -c visdev -n "__fish_visdev_using_subcommand explain" -l pid -d 'Answer for this running process, by its environment and its files' -r
complete -c visdev -n "__fish_visdev_using_subcommand explain" -l json -d 'Print one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand explain" -s h -l help -d 'Print help'
complete -c visdev -n "__fish_visdev_using_subcommand status" -l runtime -d 'Whose view to give; nvidia, amd, rocm and intel work too [default: $VISDEV_RUNTIME, else auto]' -r -f -a "auto\t''
cuda\t''
hip\t''
rocr\t''
level-zero\t''
opencl\t''
sycl\t''"
complete -c visdev -n "__fish_visdev_using_subcommand status" -l node -d 'A file from `visdev capture`, or example:nvidia, example:amd or example:intel' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand status" -l root -d 'A folder that stands for / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand status" -l probe-timeout -d 'How long the runtime may take to answer [default: $VISDEV_PROBE_TIMEOUT, else 15]' -r
complete -c visdev -n "__fish_visdev_using_subcommand status" -l probe -d 'When to ask the real runtime [default: $VISDEV_PROBE, else auto; never with --root or --node]' -r -f -a "auto\t''
always\t''
never\t''
in-process\t''"
complete -c visdev -n "__fish_visdev_using_subcommand status" -l json -d 'Print one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand status" -s h -l help -d 'Print help'
complete -c visdev -n "__fish_visdev_using_subcommand ps" -l root -d 'A folder that stands for /, with the processes in its proc [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand ps" -l json -d 'Print one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand ps" -s h -l help -d 'Print help'
complete -c visdev -n "__fish_visdev_using_subcommand verify" -l runtime -d 'Whose view to give; nvidia, amd, rocm and intel work too [default: $VISDEV_RUNTIME, else auto]' -r -f -a "auto\t''
cuda\t''
hip\t''
rocr\t''
level-zero\t''
opencl\t''
sycl\t''"
complete -c visdev -n "__fish_visdev_using_subcommand verify" -l node -d 'A file from `visdev capture`, or example:nvidia, example:amd or example:intel' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand verify" -l root -d 'A folder that stands for / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand verify" -l probe-timeout -d 'How long the runtime may take to answer [default: $VISDEV_PROBE_TIMEOUT, else 15]' -r
complete -c visdev -n "__fish_visdev_using_subcommand verify" -l json -d 'Print one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand verify" -s h -l help -d 'Print help'
complete -c visdev -n "__fish_visdev_using_subcommand env" -l runtime -d 'Whose view to give; nvidia, amd, rocm and intel work too [default: $VISDEV_RUNTIME, else auto]' -r -f -a "auto\t''
cuda\t''
hip\t''
rocr\t''
level-zero\t''
opencl\t''
sycl\t''"
complete -c visdev -n "__fish_visdev_using_subcommand env" -l node -d 'A file from `visdev capture`, or example:nvidia, example:amd or example:intel' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand env" -l root -d 'A folder that stands for / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand env" -l probe-timeout -d 'How long the runtime may take to answer [default: $VISDEV_PROBE_TIMEOUT, else 15]' -r
complete -c visdev -n "__fish_visdev_using_subcommand env" -l probe -d 'When to ask the real runtime [default: $VISDEV_PROBE, else auto; never with --root or --node]' -r -f -a "auto\t''
always\t''
never\t''
in-process\t''"
complete -c visdev -n "__fish_visdev_using_subcommand env" -l devices -d 'Keep only these visible devices, in this order' -r
complete -c visdev -n "__fish_visdev_using_subcommand env" -l layer -d 'On AMD, whose mask to write; hip leaves ROCr\'s alone [default: rocr, but for `run` hip if that mask is set]' -r -f -a "rocr\t''
hip\t''"
complete -c visdev -n "__fish_visdev_using_subcommand env" -l shell -d 'The shell to print for, by its name or its path [default: sh]' -r -f -a "sh\t''
bash\t''
zsh\t''
ksh\t''
dash\t''
csh\t''
tcsh\t''
fish\t''"
complete -c visdev -n "__fish_visdev_using_subcommand env" -l uuid -d 'Name the devices by UUID, where the runtime takes one'
complete -c visdev -n "__fish_visdev_using_subcommand env" -l json -d 'Print one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand env" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand capture" -l runtime -d 'Whose view to give; nvidia, amd, rocm and intel work too [default: $VISDEV_RUNTIME, else auto]' -r -f -a "auto\t''
cuda\t''
hip\t''
rocr\t''
level-zero\t''
opencl\t''
sycl\t''"
complete -c visdev -n "__fish_visdev_using_subcommand capture" -l node -d 'A file from `visdev capture`, or example:nvidia, example:amd or example:intel' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand capture" -l root -d 'A folder that stands for / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand capture" -l probe-timeout -d 'How long the runtime may take to answer [default: $VISDEV_PROBE_TIMEOUT, else 15]' -r
complete -c visdev -n "__fish_visdev_using_subcommand capture" -l probe -d 'When to ask the real runtime [default: $VISDEV_PROBE, else auto; never with --root or --node]' -r -f -a "auto\t''
always\t''
never\t''
in-process\t''"
complete -c visdev -n "__fish_visdev_using_subcommand capture" -l json -d 'No effect: a node file is always JSON'
complete -c visdev -n "__fish_visdev_using_subcommand capture" -s h -l help -d 'Print help'
complete -c visdev -n "__fish_visdev_using_subcommand topo" -l runtime -d 'Whose view to give; nvidia, amd, rocm and intel work too [default: $VISDEV_RUNTIME, else auto]' -r -f -a "auto\t''
cuda\t''
hip\t''
rocr\t''
level-zero\t''
opencl\t''
sycl\t''"
complete -c visdev -n "__fish_visdev_using_subcommand topo" -l node -d 'A file from `visdev capture`, or example:nvidia, example:amd or example:intel' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand topo" -l root -d 'A folder that stands for / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand topo" -l probe-timeout -d 'How long the runtime may take to answer [default: $VISDEV_PROBE_TIMEOUT, else 15]' -r
complete -c visdev -n "__fish_visdev_using_subcommand topo" -l probe -d 'When to ask the real runtime [default: $VISDEV_PROBE, else auto; never with --root or --node]' -r -f -a "auto\t''
always\t''
never\t''
in-process\t''"
complete -c visdev -n "__fish_visdev_using_subcommand topo" -l pid -d 'Answer for this running process, by its environment and its files' -r
complete -c visdev -n "__fish_visdev_using_subcommand topo" -l nic-filter -d 'Use the NICs whose names match, in place of the kind with the most bandwidth' -r
complete -c visdev -n "__fish_visdev_using_subcommand topo" -l svg -d 'Draw the node, as SVG'
complete -c visdev -n "__fish_visdev_using_subcommand topo" -l json -d 'Print one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand topo" -s h -l help -d 'Print help'
complete -c visdev -n "__fish_visdev_using_subcommand string" -l runtime -d 'Whose view to give; nvidia, amd, rocm and intel work too [default: $VISDEV_RUNTIME, else auto]' -r -f -a "auto\t''
cuda\t''
hip\t''
rocr\t''
level-zero\t''
opencl\t''
sycl\t''"
complete -c visdev -n "__fish_visdev_using_subcommand string" -l node -d 'A file from `visdev capture`, or example:nvidia, example:amd or example:intel' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand string" -l root -d 'A folder that stands for / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand string" -l probe-timeout -d 'How long the runtime may take to answer [default: $VISDEV_PROBE_TIMEOUT, else 15]' -r
complete -c visdev -n "__fish_visdev_using_subcommand string" -l probe -d 'When to ask the real runtime [default: $VISDEV_PROBE, else auto; never with --root or --node]' -r -f -a "auto\t''
always\t''
never\t''
in-process\t''"
complete -c visdev -n "__fish_visdev_using_subcommand string" -l grid -d 'The process grid, as in 1,1,2,2 or 1.1.2.2 or 1x1x2x2' -r
complete -c visdev -n "__fish_visdev_using_subcommand string" -l quda -d 'Print QUDA\'s own string, byte for byte'
complete -c visdev -n "__fish_visdev_using_subcommand string" -l json -d 'Print one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand string" -s h -l help -d 'Print help'
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l runtime -d 'Whose view to give; nvidia, amd, rocm and intel work too [default: $VISDEV_RUNTIME, else auto]' -r -f -a "auto\t''
cuda\t''
hip\t''
rocr\t''
level-zero\t''
opencl\t''
sycl\t''"
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l node -d 'A file from `visdev capture`, or example:nvidia, example:amd or example:intel' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l root -d 'A folder that stands for / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l probe-timeout -d 'How long the runtime may take to answer [default: $VISDEV_PROBE_TIMEOUT, else 15]' -r
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l probe -d 'When to ask the real runtime [default: $VISDEV_PROBE, else auto; never with --root or --node]' -r -f -a "auto\t''
always\t''
never\t''
in-process\t''"
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l ranks -d 'The number of ranks on the node' -r
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l policy -d 'How to choose [default: round-robin, or closest if only that gives bound ranks near GPUs]' -r -f -a "round-robin\t''
block\t''
closest\t''
spread\t''
kokkos\t''"
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l devices -d 'Choose among these visible devices: a map by local rank, or a single one' -r
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l devices-per-rank -l gpus -d 'Give each rank this many devices, as well linked as possible; 0 for a rank that needs none [default: 1, or what Slurm gives each task]' -r
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l share -d 'Let ranks and programs share a device; with =N, at most N of yours on each' -r
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l bind -d 'Show only the rank\'s devices, leave the masks alone, put its own first, or put rank r\'s at ordinal r [default: only]' -r -f -a "only\t''
none\t''
first\t''
rank\t''"
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l cores-per-rank -d 'Give each rank exactly N cores, those of its share first; implies --bind-cpus' -r
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l cpus -d 'The CPUs of each rank, separated by ; as in 0-7;8-15, or one list for all [default: unbound]' -r
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l nic-filter -d 'Use the NICs whose names match, in place of the kind with the most bandwidth' -r
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l bind-cpus -d 'Have `run` bind the program to the rank\'s share of the CPUs near its devices'
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l no-smt -d 'Keep one hardware thread of each core; implies --bind-cpus'
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l hbm -d 'Give each rank the memory of the nearest NUMA node with no CPUs; in `run` it implies --bind-memory'
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l svg -d 'Draw the ranks on the node, as SVG'
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l json -d 'Print one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand plan" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l runtime -d 'Whose view to give; nvidia, amd, rocm and intel work too [default: $VISDEV_RUNTIME, else auto]' -r -f -a "auto\t''
cuda\t''
hip\t''
rocr\t''
level-zero\t''
opencl\t''
sycl\t''"
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l node -d 'A file from `visdev capture`, or example:nvidia, example:amd or example:intel' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l root -d 'A folder that stands for / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l probe-timeout -d 'How long the runtime may take to answer [default: $VISDEV_PROBE_TIMEOUT, else 15]' -r
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l probe -d 'When to ask the real runtime [default: $VISDEV_PROBE, else auto; never with --root or --node]' -r -f -a "auto\t''
always\t''
never\t''
in-process\t''"
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l policy -d 'How to choose [default: round-robin, or closest if only that gives bound ranks near GPUs]' -r -f -a "round-robin\t''
block\t''
closest\t''
spread\t''
kokkos\t''"
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l devices -d 'Choose among these visible devices: a map by local rank, or a single one' -r
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l devices-per-rank -l gpus -d 'Give each rank this many devices, as well linked as possible; 0 for a rank that needs none [default: 1, or what Slurm gives each task]' -r
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l share -d 'Let ranks and programs share a device; with =N, at most N of yours on each' -r
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l bind -d 'Show only the rank\'s devices, leave the masks alone, put its own first, or put rank r\'s at ordinal r [default: only]' -r -f -a "only\t''
none\t''
first\t''
rank\t''"
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l cores-per-rank -d 'Give each rank exactly N cores, those of its share first; implies --bind-cpus' -r
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l local-rank -d 'This rank\'s number on its node [default: the launcher\'s]' -r
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l local-size -d 'The number of ranks on this node [default: the launcher\'s]' -r
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l cpus -d 'This rank\'s CPUs, as in 0-7,64-71, or all local ranks\' separated by ;. Ranks with the same list divide it' -r
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l meet -d 'Whether the node\'s ranks are placed together; auto does so when a launcher has started several [default: auto]' -r -f -a "auto\t''
always\t''
never\t''"
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l meet-timeout -d 'How long after the last arrival to wait for other ranks [default: 2]' -r
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l bind-cpus -d 'Have `run` bind the program to the rank\'s share of the CPUs near its devices'
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l no-smt -d 'Keep one hardware thread of each core; implies --bind-cpus'
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l hbm -d 'Give each rank the memory of the nearest NUMA node with no CPUs; in `run` it implies --bind-memory'
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l json -d 'Print one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand pick" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand run" -l runtime -d 'Whose view to give; nvidia, amd, rocm and intel work too [default: $VISDEV_RUNTIME, else auto]' -r -f -a "auto\t''
cuda\t''
hip\t''
rocr\t''
level-zero\t''
opencl\t''
sycl\t''"
complete -c visdev -n "__fish_visdev_using_subcommand run" -l node -d 'A file from `visdev capture`, or example:nvidia, example:amd or example:intel' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand run" -l root -d 'A folder that stands for / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand run" -l probe-timeout -d 'How long the runtime may take to answer [default: $VISDEV_PROBE_TIMEOUT, else 15]' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l probe -d 'When to ask the real runtime [default: $VISDEV_PROBE, else auto; never with --root or --node]' -r -f -a "auto\t''
always\t''
never\t''
in-process\t''"
complete -c visdev -n "__fish_visdev_using_subcommand run" -l policy -d 'How to choose [default: round-robin, or closest if only that gives bound ranks near GPUs]' -r -f -a "round-robin\t''
block\t''
closest\t''
spread\t''
kokkos\t''"
complete -c visdev -n "__fish_visdev_using_subcommand run" -l devices -d 'Choose among these visible devices: a map by local rank, or a single one' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l devices-per-rank -l gpus -d 'Give each rank this many devices, as well linked as possible; 0 for a rank that needs none [default: 1, or what Slurm gives each task]' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l share -d 'Let ranks and programs share a device; with =N, at most N of yours on each' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l bind -d 'Show only the rank\'s devices, leave the masks alone, put its own first, or put rank r\'s at ordinal r [default: only]' -r -f -a "only\t''
none\t''
first\t''
rank\t''"
complete -c visdev -n "__fish_visdev_using_subcommand run" -l cores-per-rank -d 'Give each rank exactly N cores, those of its share first; implies --bind-cpus' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l local-rank -d 'This rank\'s number on its node [default: the launcher\'s]' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l local-size -d 'The number of ranks on this node [default: the launcher\'s]' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l cpus -d 'This rank\'s CPUs, as in 0-7,64-71, or all local ranks\' separated by ;. Ranks with the same list divide it' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l meet -d 'Whether the node\'s ranks are placed together; auto does so when a launcher has started several [default: auto]' -r -f -a "auto\t''
always\t''
never\t''"
complete -c visdev -n "__fish_visdev_using_subcommand run" -l meet-timeout -d 'How long after the last arrival to wait for other ranks [default: 2]' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l wait-timeout -d 'As --wait, but exit with 1 if the devices are not free after so long' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l layer -d 'On AMD, whose mask to write; hip leaves ROCr\'s alone [default: rocr, but for `run` hip if that mask is set]' -r -f -a "rocr\t''
hip\t''"
complete -c visdev -n "__fish_visdev_using_subcommand run" -l bind-memory -d 'Take memory from the rank\'s NUMA nodes, by this policy [default: bind]' -r -f -a "bind\t''
preferred\t''
interleave\t''"
complete -c visdev -n "__fish_visdev_using_subcommand run" -l nic-filter -d 'Use the NICs whose names match, in place of the kind with the most bandwidth' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l bind-cpus -d 'Have `run` bind the program to the rank\'s share of the CPUs near its devices'
complete -c visdev -n "__fish_visdev_using_subcommand run" -l no-smt -d 'Keep one hardware thread of each core; implies --bind-cpus'
complete -c visdev -n "__fish_visdev_using_subcommand run" -l hbm -d 'Give each rank the memory of the nearest NUMA node with no CPUs; in `run` it implies --bind-memory'
complete -c visdev -n "__fish_visdev_using_subcommand run" -l wait -d 'Queue until enough devices are free, first come, first served; not for a rank with other local ranks'
complete -c visdev -n "__fish_visdev_using_subcommand run" -l nic -d 'Also point UCX at the rank\'s nearest NICs, and NCCL at all that are fit for traffic'
complete -c visdev -n "__fish_visdev_using_subcommand run" -l verbose -d 'Print the devices, CPUs, memory and NICs that are in force on standard error'
complete -c visdev -n "__fish_visdev_using_subcommand run" -l dry-run -d 'Print the binding, the variables and the command, and run nothing'
complete -c visdev -n "__fish_visdev_using_subcommand run" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand check" -l share -d 'Accept ranks that share devices evenly'
complete -c visdev -n "__fish_visdev_using_subcommand check" -l strict -d 'Also fail if a rank has no CPU near its device'
complete -c visdev -n "__fish_visdev_using_subcommand check" -l json -d 'Print one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand check" -s h -l help -d 'Print help'
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l runtime -d 'Whose view to give; nvidia, amd, rocm and intel work too [default: $VISDEV_RUNTIME, else auto]' -r -f -a "auto\t''
cuda\t''
hip\t''
rocr\t''
level-zero\t''
opencl\t''
sycl\t''"
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l node -d 'A file from `visdev capture`, or example:nvidia, example:amd or example:intel' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l root -d 'A folder that stands for / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l probe-timeout -d 'How long the runtime may take to answer [default: $VISDEV_PROBE_TIMEOUT, else 15]' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l probe -d 'When to ask the real runtime [default: $VISDEV_PROBE, else auto; never with --root or --node]' -r -f -a "auto\t''
always\t''
never\t''
in-process\t''"
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l policy -d 'How to choose [default: round-robin, or closest if only that gives bound ranks near GPUs]' -r -f -a "round-robin\t''
block\t''
closest\t''
spread\t''
kokkos\t''"
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l devices -d 'Choose among these visible devices: a map by local rank, or a single one' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l devices-per-rank -l gpus -d 'Give each rank this many devices, as well linked as possible; 0 for a rank that needs none [default: 1, or what Slurm gives each task]' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l share -d 'Let ranks and programs share a device; with =N, at most N of yours on each' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l bind -d 'Show only the rank\'s devices, leave the masks alone, put its own first, or put rank r\'s at ordinal r [default: only]' -r -f -a "only\t''
none\t''
first\t''
rank\t''"
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l cores-per-rank -d 'Give each rank exactly N cores, those of its share first; implies --bind-cpus' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l local-rank -d 'This rank\'s number on its node [default: the launcher\'s]' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l local-size -d 'The number of ranks on this node [default: the launcher\'s]' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l cpus -d 'This rank\'s CPUs, as in 0-7,64-71, or all local ranks\' separated by ;. Ranks with the same list divide it' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l meet -d 'Whether the node\'s ranks are placed together; auto does so when a launcher has started several [default: auto]' -r -f -a "auto\t''
always\t''
never\t''"
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l meet-timeout -d 'How long after the last arrival to wait for other ranks [default: 2]' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l wait-timeout -d 'As --wait, but exit with 1 if the devices are not free after so long' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l layer -d 'On AMD, whose mask to write; hip leaves ROCr\'s alone [default: rocr, but for `run` hip if that mask is set]' -r -f -a "rocr\t''
hip\t''"
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l bind-cpus -d 'Have `run` bind the program to the rank\'s share of the CPUs near its devices'
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l no-smt -d 'Keep one hardware thread of each core; implies --bind-cpus'
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l hbm -d 'Give each rank the memory of the nearest NUMA node with no CPUs; in `run` it implies --bind-memory'
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l wait -d 'Queue until enough devices are free, first come, first served; not for a rank with other local ranks'
complete -c visdev -n "__fish_visdev_using_subcommand claim" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain status ps verify env capture topo string plan pick run check claim help" -f -a "list" -d 'List the visible GPUs'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain status ps verify env capture topo string plan pick run check claim help" -f -a "explain" -d 'Account for every GPU: what each mask does, why one is missing, and how to fix it'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain status ps verify env capture topo string plan pick run check claim help" -f -a "status" -d 'Show which GPUs are free, who has the others, and who is waiting'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain status ps verify env capture topo string plan pick run check claim help" -f -a "ps" -d 'Show which processes see, have open, use and claim which GPUs'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain status ps verify env capture topo string plan pick run check claim help" -f -a "verify" -d 'Compare the prediction with the real runtime\'s answer'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain status ps verify env capture topo string plan pick run check claim help" -f -a "env" -d 'Print shell lines for the plainest masks that give this list, or a part of it'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain status ps verify env capture topo string plan pick run check claim help" -f -a "capture" -d 'Print this node and its GPU variables as a file for --node'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain status ps verify env capture topo string plan pick run check claim help" -f -a "topo" -d 'Show the links and distances between GPUs and NICs, with NUMA nodes and CPUs'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain status ps verify env capture topo string plan pick run check claim help" -f -a "string" -d 'Print the topology string for a tuning cache'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain status ps verify env capture topo string plan pick run check claim help" -f -a "plan" -d 'Show each rank\'s devices, CPUs, memory and NICs before a job is submitted'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain status ps verify env capture topo string plan pick run check claim help" -f -a "pick" -d 'Choose this rank\'s devices'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain status ps verify env capture topo string plan pick run check claim help" -f -a "run" -d 'Bind this rank to its devices, then run a program in visdev\'s place'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain status ps verify env capture topo string plan pick run check claim help" -f -a "check" -d 'Check the picks of a whole job, in its output or its logs'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain status ps verify env capture topo string plan pick run check claim help" -f -a "claim" -d 'Claim devices for the parent process, as Python\'s visdev.claim() does'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain status ps verify env capture topo string plan pick run check claim help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
