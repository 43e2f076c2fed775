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

complete -c visdev -n "__fish_visdev_needs_command" -l runtime -d 'The GPU runtime that the program uses [default: $VISDEV_RUNTIME, or auto]' -r -f -a "auto\t'choose the runtime that matches the node\'s GPUs'
cuda\t'NVIDIA\'s CUDA (or write nvidia)'
hip\t'AMD\'s HIP (or write amd or rocm)'
rocr\t'AMD\'s ROCr, the layer below HIP'
level-zero\t'Intel\'s Level Zero (or write intel)'
opencl\t'OpenCL, with the GPUs of every platform'
sycl\t'SYCL on Intel GPUs'
all\t'print one list for each vendor'"
complete -c visdev -n "__fish_visdev_needs_command" -l node -d 'Use a recorded or example node instead of this machine [default: $VISDEV_NODE]' -r -F
complete -c visdev -n "__fish_visdev_needs_command" -l root -d 'Read /proc, /sys and /dev under this directory instead of / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_needs_command" -l probe-timeout -d 'How long to wait for the real runtime to answer' -r
complete -c visdev -n "__fish_visdev_needs_command" -l probe -d 'When to probe, which means asking the real runtime (such as CUDA) for its GPUs' -r -f -a "auto\t'probe in a child process, if the kernel\'s files are not enough'
always\t'always probe, in a child process'
never\t'use only the kernel\'s files'
in-process\t'like auto, but start the runtime in visdev\'s own process'"
complete -c visdev -n "__fish_visdev_needs_command" -l pid -d 'Show the GPUs of this running process, from its environment and its open files' -r
complete -c visdev -n "__fish_visdev_needs_command" -l json -d 'Print the result as one line of JSON'
complete -c visdev -n "__fish_visdev_needs_command" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_needs_command" -s V -l version -d 'Print version'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "list" -d 'List the GPUs that a program will see'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "explain" -d 'Explain why each GPU is visible or missing, and how to fix a problem'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "run" -d 'Run a program, or each rank of a job, on a GPU of its own'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "status" -d 'Show which GPUs are free, who uses the others, and your waiting programs'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "ps" -d 'List the processes that use GPUs'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "env" -d 'Print shell commands that select GPUs'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "topo" -d 'Show how GPUs, NICs, NUMA nodes and CPUs are connected'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "plan" -d 'Show in advance which GPUs, CPUs, memory and NICs each rank would get'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "pick" -d 'Choose the GPUs for this rank and print them, without running a program'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "check" -d 'Check from a job\'s output that no two ranks share a GPU'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "verify" -d 'Compare visdev\'s prediction with the GPUs that the real runtime reports'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "capture" -d 'Record this node in a file, for use with --node on another machine'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "string" -d 'Print a key for an autotuning cache, from a process grid and the order of the GPUs'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "claim" -d 'Claim devices for the parent process, as Python\'s visdev.claim() does'
complete -c visdev -n "__fish_visdev_needs_command" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c visdev -n "__fish_visdev_using_subcommand list" -l runtime -d 'The GPU runtime that the program uses [default: $VISDEV_RUNTIME, or auto]' -r -f -a "auto\t'choose the runtime that matches the node\'s GPUs'
cuda\t'NVIDIA\'s CUDA (or write nvidia)'
hip\t'AMD\'s HIP (or write amd or rocm)'
rocr\t'AMD\'s ROCr, the layer below HIP'
level-zero\t'Intel\'s Level Zero (or write intel)'
opencl\t'OpenCL, with the GPUs of every platform'
sycl\t'SYCL on Intel GPUs'
all\t'print one list for each vendor'"
complete -c visdev -n "__fish_visdev_using_subcommand list" -l node -d 'Use a recorded or example node instead of this machine [default: $VISDEV_NODE]' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand list" -l root -d 'Read /proc, /sys and /dev under this directory instead of / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand list" -l probe-timeout -d 'How long to wait for the real runtime to answer' -r
complete -c visdev -n "__fish_visdev_using_subcommand list" -l probe -d 'When to probe, which means asking the real runtime (such as CUDA) for its GPUs' -r -f -a "auto\t'probe in a child process, if the kernel\'s files are not enough'
always\t'always probe, in a child process'
never\t'use only the kernel\'s files'
in-process\t'like auto, but start the runtime in visdev\'s own process'"
complete -c visdev -n "__fish_visdev_using_subcommand list" -l pid -d 'Show the GPUs of this running process, from its environment and its open files' -r
complete -c visdev -n "__fish_visdev_using_subcommand list" -l json -d 'Print the result as one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand list" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand explain" -l runtime -d 'The GPU runtime that the program uses [default: $VISDEV_RUNTIME, or auto]' -r -f -a "auto\t'choose the runtime that matches the node\'s GPUs'
cuda\t'NVIDIA\'s CUDA (or write nvidia)'
hip\t'AMD\'s HIP (or write amd or rocm)'
rocr\t'AMD\'s ROCr, the layer below HIP'
level-zero\t'Intel\'s Level Zero (or write intel)'
opencl\t'OpenCL, with the GPUs of every platform'
sycl\t'SYCL on Intel GPUs'"
complete -c visdev -n "__fish_visdev_using_subcommand explain" -l node -d 'Use a recorded or example node instead of this machine [default: $VISDEV_NODE]' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand explain" -l root -d 'Read /proc, /sys and /dev under this directory instead of / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand explain" -l probe-timeout -d 'How long to wait for the real runtime to answer' -r
complete -c visdev -n "__fish_visdev_using_subcommand explain" -l probe -d 'When to probe, which means asking the real runtime (such as CUDA) for its GPUs' -r -f -a "auto\t'probe in a child process, if the kernel\'s files are not enough'
always\t'always probe, in a child process'
never\t'use only the kernel\'s files'
in-process\t'like auto, but start the runtime in visdev\'s own process'"
complete -c visdev -n "__fish_visdev_using_subcommand explain" -l pid -d 'Show the GPUs of this running process, from its environment and its open files' -r
complete -c visdev -n "__fish_visdev_using_subcommand explain" -l json -d 'Print the result as one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand explain" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand run" -l devices-per-rank -l gpus -d 'Give each rank or program N GPUs [default: 1]' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l devices -d 'Choose only among these GPUs, as in 0,2 [default: all visible GPUs]' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l bind -d 'Which GPUs the program can see [default: only]' -r -f -a "only\t'only its own GPUs, numbered from 0'
none\t'the same GPUs as before; VISDEV_ORDINAL has the number of its own GPU'
first\t'all GPUs, with its own GPUs first'
rank\t'the same GPUs on all ranks, with local rank N\'s GPU as device N'"
complete -c visdev -n "__fish_visdev_using_subcommand run" -l policy -d 'Which rank gets which GPU' -r -f -a "round-robin\t'in turn; 6 ranks that share 4 GPUs get 0,1,2,3,0,1'
block\t'neighbouring ranks share; 6 ranks on 4 GPUs get 0,0,1,2,2,3'
closest\t'each rank gets a GPU near the CPUs that the rank is bound to'
spread\t'with fewer ranks than GPUs, use different sockets and NUMA nodes'
kokkos\t'each rank gets the GPU that Kokkos would choose'"
complete -c visdev -n "__fish_visdev_using_subcommand run" -l share -d 'Let several ranks or programs use the same GPU' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l cores-per-rank -d 'Give each rank exactly N cores; implies --bind-cpus' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l local-rank -d 'This rank\'s number on its node, counted from 0 [default: from the launcher]' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l local-size -d 'The number of ranks on this node [default: from the launcher]' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l cpus -d 'The CPUs that this rank may use, as in 0-7,64-71' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l meet -d 'When the ranks on a node meet to choose their GPUs together [default: auto]' -r -f -a "auto\t'if a launcher has started several ranks on the node'
always\t'also without a launcher, if you pass --local-rank and --local-size'
never\t'each rank chooses alone; use this if ranks start at different times'"
complete -c visdev -n "__fish_visdev_using_subcommand run" -l meet-timeout -d 'How long a meeting waits for missing ranks [default: 2]' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l wait-timeout -d 'Like --wait, but give up and exit with 1 after this time' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l runtime -d 'The GPU runtime that the program uses [default: $VISDEV_RUNTIME, or auto]' -r -f -a "auto\t'choose the runtime that matches the node\'s GPUs'
cuda\t'NVIDIA\'s CUDA (or write nvidia)'
hip\t'AMD\'s HIP (or write amd or rocm)'
rocr\t'AMD\'s ROCr, the layer below HIP'
level-zero\t'Intel\'s Level Zero (or write intel)'
opencl\t'OpenCL, with the GPUs of every platform'
sycl\t'SYCL on Intel GPUs'"
complete -c visdev -n "__fish_visdev_using_subcommand run" -l node -d 'Use a recorded or example node instead of this machine [default: $VISDEV_NODE]' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand run" -l root -d 'Read /proc, /sys and /dev under this directory instead of / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand run" -l probe-timeout -d 'How long to wait for the real runtime to answer' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l probe -d 'When to probe, which means asking the real runtime (such as CUDA) for its GPUs' -r -f -a "auto\t'probe in a child process, if the kernel\'s files are not enough'
always\t'always probe, in a child process'
never\t'use only the kernel\'s files'
in-process\t'like auto, but start the runtime in visdev\'s own process'"
complete -c visdev -n "__fish_visdev_using_subcommand run" -l layer -d 'Which environment variable selects the GPUs on an AMD node' -r -f -a "rocr\t'set ROCR_VISIBLE_DEVICES, which also applies to OpenCL and OpenMP'
hip\t'set HIP_VISIBLE_DEVICES, and leave ROCR_VISIBLE_DEVICES unchanged'"
complete -c visdev -n "__fish_visdev_using_subcommand run" -l bind-memory -d 'Bind the program\'s memory to the rank\'s NUMA nodes' -r -f -a "bind\t'use only the rank\'s NUMA nodes (the policy if none is given)'
preferred\t'use other NUMA nodes too, when the rank\'s nodes are full'
interleave\t'spread the pages evenly over the rank\'s NUMA nodes'"
complete -c visdev -n "__fish_visdev_using_subcommand run" -l nic-filter -d 'With --nic, use only the NICs whose names match' -r
complete -c visdev -n "__fish_visdev_using_subcommand run" -l bind-cpus -d 'Bind each rank to CPUs near its GPUs'
complete -c visdev -n "__fish_visdev_using_subcommand run" -l no-smt -d 'Use one hardware thread of each core (no hyperthreading); implies --bind-cpus'
complete -c visdev -n "__fish_visdev_using_subcommand run" -l hbm -d 'Use the CPUs\' high-bandwidth memory (HBM), as on a Xeon Max'
complete -c visdev -n "__fish_visdev_using_subcommand run" -l wait -d 'Wait in a queue until enough GPUs are free'
complete -c visdev -n "__fish_visdev_using_subcommand run" -l nic -d 'Select the network cards (NICs) nearest to the rank\'s GPUs'
complete -c visdev -n "__fish_visdev_using_subcommand run" -l verbose -d 'Print the program\'s GPUs, CPUs, memory and NICs on standard error'
complete -c visdev -n "__fish_visdev_using_subcommand run" -l dry-run -d 'Print what would be done, as a shell script, and run nothing'
complete -c visdev -n "__fish_visdev_using_subcommand run" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand status" -l runtime -d 'The GPU runtime that the program uses [default: $VISDEV_RUNTIME, or auto]' -r -f -a "auto\t'choose the runtime that matches the node\'s GPUs'
cuda\t'NVIDIA\'s CUDA (or write nvidia)'
hip\t'AMD\'s HIP (or write amd or rocm)'
rocr\t'AMD\'s ROCr, the layer below HIP'
level-zero\t'Intel\'s Level Zero (or write intel)'
opencl\t'OpenCL, with the GPUs of every platform'
sycl\t'SYCL on Intel GPUs'"
complete -c visdev -n "__fish_visdev_using_subcommand status" -l node -d 'Use a recorded or example node instead of this machine [default: $VISDEV_NODE]' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand status" -l root -d 'Read /proc, /sys and /dev under this directory instead of / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand status" -l probe-timeout -d 'How long to wait for the real runtime to answer' -r
complete -c visdev -n "__fish_visdev_using_subcommand status" -l probe -d 'When to probe, which means asking the real runtime (such as CUDA) for its GPUs' -r -f -a "auto\t'probe in a child process, if the kernel\'s files are not enough'
always\t'always probe, in a child process'
never\t'use only the kernel\'s files'
in-process\t'like auto, but start the runtime in visdev\'s own process'"
complete -c visdev -n "__fish_visdev_using_subcommand status" -l json -d 'Print the result as one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand status" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand ps" -l root -d 'Read /proc, /sys and /dev under this directory instead of / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand ps" -l json -d 'Print the result as one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand ps" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand env" -l devices -d 'Select these GPUs, in this order, as in 0,2 [default: all visible GPUs]' -r
complete -c visdev -n "__fish_visdev_using_subcommand env" -l runtime -d 'The GPU runtime that the program uses [default: $VISDEV_RUNTIME, or auto]' -r -f -a "auto\t'choose the runtime that matches the node\'s GPUs'
cuda\t'NVIDIA\'s CUDA (or write nvidia)'
hip\t'AMD\'s HIP (or write amd or rocm)'
rocr\t'AMD\'s ROCr, the layer below HIP'
level-zero\t'Intel\'s Level Zero (or write intel)'
opencl\t'OpenCL, with the GPUs of every platform'
sycl\t'SYCL on Intel GPUs'"
complete -c visdev -n "__fish_visdev_using_subcommand env" -l node -d 'Use a recorded or example node instead of this machine [default: $VISDEV_NODE]' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand env" -l root -d 'Read /proc, /sys and /dev under this directory instead of / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand env" -l probe-timeout -d 'How long to wait for the real runtime to answer' -r
complete -c visdev -n "__fish_visdev_using_subcommand env" -l probe -d 'When to probe, which means asking the real runtime (such as CUDA) for its GPUs' -r -f -a "auto\t'probe in a child process, if the kernel\'s files are not enough'
always\t'always probe, in a child process'
never\t'use only the kernel\'s files'
in-process\t'like auto, but start the runtime in visdev\'s own process'"
complete -c visdev -n "__fish_visdev_using_subcommand env" -l layer -d 'Which environment variable selects the GPUs on an AMD node' -r -f -a "rocr\t'set ROCR_VISIBLE_DEVICES, which also applies to OpenCL and OpenMP'
hip\t'set HIP_VISIBLE_DEVICES, and leave ROCR_VISIBLE_DEVICES unchanged'"
complete -c visdev -n "__fish_visdev_using_subcommand env" -l shell -d 'The name or path of your shell [default: sh]' -r -f -a "sh\t''
bash\t''
zsh\t''
ksh\t''
dash\t''
csh\t''
tcsh\t''
fish\t''"
complete -c visdev -n "__fish_visdev_using_subcommand env" -l uuid -d 'Write UUIDs instead of numbers, if the runtime accepts UUIDs'
complete -c visdev -n "__fish_visdev_using_subcommand env" -l json -d 'Print the result as one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand env" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand topo" -l runtime -d 'The GPU runtime that the program uses [default: $VISDEV_RUNTIME, or auto]' -r -f -a "auto\t'choose the runtime that matches the node\'s GPUs'
cuda\t'NVIDIA\'s CUDA (or write nvidia)'
hip\t'AMD\'s HIP (or write amd or rocm)'
rocr\t'AMD\'s ROCr, the layer below HIP'
level-zero\t'Intel\'s Level Zero (or write intel)'
opencl\t'OpenCL, with the GPUs of every platform'
sycl\t'SYCL on Intel GPUs'"
complete -c visdev -n "__fish_visdev_using_subcommand topo" -l node -d 'Use a recorded or example node instead of this machine [default: $VISDEV_NODE]' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand topo" -l root -d 'Read /proc, /sys and /dev under this directory instead of / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand topo" -l probe-timeout -d 'How long to wait for the real runtime to answer' -r
complete -c visdev -n "__fish_visdev_using_subcommand topo" -l probe -d 'When to probe, which means asking the real runtime (such as CUDA) for its GPUs' -r -f -a "auto\t'probe in a child process, if the kernel\'s files are not enough'
always\t'always probe, in a child process'
never\t'use only the kernel\'s files'
in-process\t'like auto, but start the runtime in visdev\'s own process'"
complete -c visdev -n "__fish_visdev_using_subcommand topo" -l pid -d 'Show the GPUs of this running process, from its environment and its open files' -r
complete -c visdev -n "__fish_visdev_using_subcommand topo" -l nic-filter -d 'Use only the network cards (NICs) whose names match' -r
complete -c visdev -n "__fish_visdev_using_subcommand topo" -l svg -d 'Print a picture of the node, in SVG format'
complete -c visdev -n "__fish_visdev_using_subcommand topo" -l json -d 'Print the result as one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand topo" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand plan" -s n -l ranks -d 'The number of ranks on one node' -r
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l devices-per-rank -l gpus -d 'Give each rank or program N GPUs [default: 1]' -r
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l devices -d 'Choose only among these GPUs, as in 0,2 [default: all visible GPUs]' -r
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l bind -d 'Which GPUs the program can see [default: only]' -r -f -a "only\t'only its own GPUs, numbered from 0'
none\t'the same GPUs as before; VISDEV_ORDINAL has the number of its own GPU'
first\t'all GPUs, with its own GPUs first'
rank\t'the same GPUs on all ranks, with local rank N\'s GPU as device N'"
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l policy -d 'Which rank gets which GPU' -r -f -a "round-robin\t'in turn; 6 ranks that share 4 GPUs get 0,1,2,3,0,1'
block\t'neighbouring ranks share; 6 ranks on 4 GPUs get 0,0,1,2,2,3'
closest\t'each rank gets a GPU near the CPUs that the rank is bound to'
spread\t'with fewer ranks than GPUs, use different sockets and NUMA nodes'
kokkos\t'each rank gets the GPU that Kokkos would choose'"
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l share -d 'Let several ranks or programs use the same GPU' -r
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l cores-per-rank -d 'Give each rank exactly N cores; implies --bind-cpus' -r
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l cpus -d 'The CPUs that the ranks may use [default: the ranks are not bound]' -r
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l nic-filter -d 'Use only the network cards (NICs) whose names match' -r
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l runtime -d 'The GPU runtime that the program uses [default: $VISDEV_RUNTIME, or auto]' -r -f -a "auto\t'choose the runtime that matches the node\'s GPUs'
cuda\t'NVIDIA\'s CUDA (or write nvidia)'
hip\t'AMD\'s HIP (or write amd or rocm)'
rocr\t'AMD\'s ROCr, the layer below HIP'
level-zero\t'Intel\'s Level Zero (or write intel)'
opencl\t'OpenCL, with the GPUs of every platform'
sycl\t'SYCL on Intel GPUs'"
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l node -d 'Use a recorded or example node instead of this machine [default: $VISDEV_NODE]' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l root -d 'Read /proc, /sys and /dev under this directory instead of / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l probe-timeout -d 'How long to wait for the real runtime to answer' -r
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l probe -d 'When to probe, which means asking the real runtime (such as CUDA) for its GPUs' -r -f -a "auto\t'probe in a child process, if the kernel\'s files are not enough'
always\t'always probe, in a child process'
never\t'use only the kernel\'s files'
in-process\t'like auto, but start the runtime in visdev\'s own process'"
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l bind-cpus -d 'Bind each rank to CPUs near its GPUs'
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l no-smt -d 'Use one hardware thread of each core (no hyperthreading); implies --bind-cpus'
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l hbm -d 'Use the CPUs\' high-bandwidth memory (HBM), as on a Xeon Max'
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l svg -d 'Print a picture of the node and its ranks, in SVG format'
complete -c visdev -n "__fish_visdev_using_subcommand plan" -l json -d 'Print the result as one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand plan" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l devices-per-rank -l gpus -d 'Give each rank or program N GPUs [default: 1]' -r
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l devices -d 'Choose only among these GPUs, as in 0,2 [default: all visible GPUs]' -r
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l bind -d 'Which GPUs the program can see [default: only]' -r -f -a "only\t'only its own GPUs, numbered from 0'
none\t'the same GPUs as before; VISDEV_ORDINAL has the number of its own GPU'
first\t'all GPUs, with its own GPUs first'
rank\t'the same GPUs on all ranks, with local rank N\'s GPU as device N'"
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l policy -d 'Which rank gets which GPU' -r -f -a "round-robin\t'in turn; 6 ranks that share 4 GPUs get 0,1,2,3,0,1'
block\t'neighbouring ranks share; 6 ranks on 4 GPUs get 0,0,1,2,2,3'
closest\t'each rank gets a GPU near the CPUs that the rank is bound to'
spread\t'with fewer ranks than GPUs, use different sockets and NUMA nodes'
kokkos\t'each rank gets the GPU that Kokkos would choose'"
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l share -d 'Let several ranks or programs use the same GPU' -r
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l cores-per-rank -d 'Give each rank exactly N cores; implies --bind-cpus' -r
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l local-rank -d 'This rank\'s number on its node, counted from 0 [default: from the launcher]' -r
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l local-size -d 'The number of ranks on this node [default: from the launcher]' -r
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l cpus -d 'The CPUs that this rank may use, as in 0-7,64-71' -r
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l meet -d 'When the ranks on a node meet to choose their GPUs together [default: auto]' -r -f -a "auto\t'if a launcher has started several ranks on the node'
always\t'also without a launcher, if you pass --local-rank and --local-size'
never\t'each rank chooses alone; use this if ranks start at different times'"
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l meet-timeout -d 'How long a meeting waits for missing ranks [default: 2]' -r
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l runtime -d 'The GPU runtime that the program uses [default: $VISDEV_RUNTIME, or auto]' -r -f -a "auto\t'choose the runtime that matches the node\'s GPUs'
cuda\t'NVIDIA\'s CUDA (or write nvidia)'
hip\t'AMD\'s HIP (or write amd or rocm)'
rocr\t'AMD\'s ROCr, the layer below HIP'
level-zero\t'Intel\'s Level Zero (or write intel)'
opencl\t'OpenCL, with the GPUs of every platform'
sycl\t'SYCL on Intel GPUs'"
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l node -d 'Use a recorded or example node instead of this machine [default: $VISDEV_NODE]' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l root -d 'Read /proc, /sys and /dev under this directory instead of / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l probe-timeout -d 'How long to wait for the real runtime to answer' -r
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l probe -d 'When to probe, which means asking the real runtime (such as CUDA) for its GPUs' -r -f -a "auto\t'probe in a child process, if the kernel\'s files are not enough'
always\t'always probe, in a child process'
never\t'use only the kernel\'s files'
in-process\t'like auto, but start the runtime in visdev\'s own process'"
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l bind-cpus -d 'Bind each rank to CPUs near its GPUs'
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l no-smt -d 'Use one hardware thread of each core (no hyperthreading); implies --bind-cpus'
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l hbm -d 'Use the CPUs\' high-bandwidth memory (HBM), as on a Xeon Max'
complete -c visdev -n "__fish_visdev_using_subcommand pick" -l json -d 'Print the result as one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand pick" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand check" -l share -d 'Allow ranks to share GPUs, if they share the GPUs evenly'
complete -c visdev -n "__fish_visdev_using_subcommand check" -l strict -d 'Also fail if a rank has no CPU near its GPU'
complete -c visdev -n "__fish_visdev_using_subcommand check" -l each-job -d 'Check each job or job step separately, for jobs that ran at different times'
complete -c visdev -n "__fish_visdev_using_subcommand check" -l json -d 'Print the result as one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand check" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand verify" -l runtime -d 'The GPU runtime that the program uses [default: $VISDEV_RUNTIME, or auto]' -r -f -a "auto\t'choose the runtime that matches the node\'s GPUs'
cuda\t'NVIDIA\'s CUDA (or write nvidia)'
hip\t'AMD\'s HIP (or write amd or rocm)'
rocr\t'AMD\'s ROCr, the layer below HIP'
level-zero\t'Intel\'s Level Zero (or write intel)'
opencl\t'OpenCL, with the GPUs of every platform'
sycl\t'SYCL on Intel GPUs'"
complete -c visdev -n "__fish_visdev_using_subcommand verify" -l node -d 'Use a recorded or example node instead of this machine [default: $VISDEV_NODE]' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand verify" -l root -d 'Read /proc, /sys and /dev under this directory instead of / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand verify" -l probe-timeout -d 'How long to wait for the real runtime to answer' -r
complete -c visdev -n "__fish_visdev_using_subcommand verify" -l json -d 'Print the result as one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand verify" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand capture" -l runtime -d 'The GPU runtime that the program uses [default: $VISDEV_RUNTIME, or auto]' -r -f -a "auto\t'choose the runtime that matches the node\'s GPUs'
cuda\t'NVIDIA\'s CUDA (or write nvidia)'
hip\t'AMD\'s HIP (or write amd or rocm)'
rocr\t'AMD\'s ROCr, the layer below HIP'
level-zero\t'Intel\'s Level Zero (or write intel)'
opencl\t'OpenCL, with the GPUs of every platform'
sycl\t'SYCL on Intel GPUs'"
complete -c visdev -n "__fish_visdev_using_subcommand capture" -l node -d 'Use a recorded or example node instead of this machine [default: $VISDEV_NODE]' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand capture" -l root -d 'Read /proc, /sys and /dev under this directory instead of / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand capture" -l probe-timeout -d 'How long to wait for the real runtime to answer' -r
complete -c visdev -n "__fish_visdev_using_subcommand capture" -l probe -d 'When to probe, which means asking the real runtime (such as CUDA) for its GPUs' -r -f -a "auto\t'probe in a child process, if the kernel\'s files are not enough'
always\t'always probe, in a child process'
never\t'use only the kernel\'s files'
in-process\t'like auto, but start the runtime in visdev\'s own process'"
complete -c visdev -n "__fish_visdev_using_subcommand capture" -l json -d 'Has no effect, because a node file is always JSON'
complete -c visdev -n "__fish_visdev_using_subcommand capture" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand string" -l runtime -d 'The GPU runtime that the program uses [default: $VISDEV_RUNTIME, or auto]' -r -f -a "auto\t'choose the runtime that matches the node\'s GPUs'
cuda\t'NVIDIA\'s CUDA (or write nvidia)'
hip\t'AMD\'s HIP (or write amd or rocm)'
rocr\t'AMD\'s ROCr, the layer below HIP'
level-zero\t'Intel\'s Level Zero (or write intel)'
opencl\t'OpenCL, with the GPUs of every platform'
sycl\t'SYCL on Intel GPUs'"
complete -c visdev -n "__fish_visdev_using_subcommand string" -l node -d 'Use a recorded or example node instead of this machine [default: $VISDEV_NODE]' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand string" -l root -d 'Read /proc, /sys and /dev under this directory instead of / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand string" -l probe-timeout -d 'How long to wait for the real runtime to answer' -r
complete -c visdev -n "__fish_visdev_using_subcommand string" -l probe -d 'When to probe, which means asking the real runtime (such as CUDA) for its GPUs' -r -f -a "auto\t'probe in a child process, if the kernel\'s files are not enough'
always\t'always probe, in a child process'
never\t'use only the kernel\'s files'
in-process\t'like auto, but start the runtime in visdev\'s own process'"
complete -c visdev -n "__fish_visdev_using_subcommand string" -l grid -d 'The number of processes in each dimension, as in 1,1,2,2 or 1.1.2.2 or 1x1x2x2' -r
complete -c visdev -n "__fish_visdev_using_subcommand string" -l quda -d 'Print exactly the string that the QUDA library uses, so that its caches stay valid'
complete -c visdev -n "__fish_visdev_using_subcommand string" -l json -d 'Print the result as one line of JSON'
complete -c visdev -n "__fish_visdev_using_subcommand string" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l runtime -d 'The GPU runtime that the program uses [default: $VISDEV_RUNTIME, or auto]' -r -f -a "auto\t'choose the runtime that matches the node\'s GPUs'
cuda\t'NVIDIA\'s CUDA (or write nvidia)'
hip\t'AMD\'s HIP (or write amd or rocm)'
rocr\t'AMD\'s ROCr, the layer below HIP'
level-zero\t'Intel\'s Level Zero (or write intel)'
opencl\t'OpenCL, with the GPUs of every platform'
sycl\t'SYCL on Intel GPUs'"
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l node -d 'Use a recorded or example node instead of this machine [default: $VISDEV_NODE]' -r -F
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l root -d 'Read /proc, /sys and /dev under this directory instead of / [default: $VISDEV_ROOT]' -r -f -a "(__fish_complete_directories)"
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l probe-timeout -d 'How long to wait for the real runtime to answer' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l probe -d 'When to probe, which means asking the real runtime (such as CUDA) for its GPUs' -r -f -a "auto\t'probe in a child process, if the kernel\'s files are not enough'
always\t'always probe, in a child process'
never\t'use only the kernel\'s files'
in-process\t'like auto, but start the runtime in visdev\'s own process'"
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l devices-per-rank -l gpus -d 'Give each rank or program N GPUs [default: 1]' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l devices -d 'Choose only among these GPUs, as in 0,2 [default: all visible GPUs]' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l bind -d 'Which GPUs the program can see [default: only]' -r -f -a "only\t'only its own GPUs, numbered from 0'
none\t'the same GPUs as before; VISDEV_ORDINAL has the number of its own GPU'
first\t'all GPUs, with its own GPUs first'
rank\t'the same GPUs on all ranks, with local rank N\'s GPU as device N'"
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l policy -d 'Which rank gets which GPU' -r -f -a "round-robin\t'in turn; 6 ranks that share 4 GPUs get 0,1,2,3,0,1'
block\t'neighbouring ranks share; 6 ranks on 4 GPUs get 0,0,1,2,2,3'
closest\t'each rank gets a GPU near the CPUs that the rank is bound to'
spread\t'with fewer ranks than GPUs, use different sockets and NUMA nodes'
kokkos\t'each rank gets the GPU that Kokkos would choose'"
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l share -d 'Let several ranks or programs use the same GPU' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l cores-per-rank -d 'Give each rank exactly N cores; implies --bind-cpus' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l local-rank -d 'This rank\'s number on its node, counted from 0 [default: from the launcher]' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l local-size -d 'The number of ranks on this node [default: from the launcher]' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l cpus -d 'The CPUs that this rank may use, as in 0-7,64-71' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l meet -d 'When the ranks on a node meet to choose their GPUs together [default: auto]' -r -f -a "auto\t'if a launcher has started several ranks on the node'
always\t'also without a launcher, if you pass --local-rank and --local-size'
never\t'each rank chooses alone; use this if ranks start at different times'"
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l meet-timeout -d 'How long a meeting waits for missing ranks [default: 2]' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l wait-timeout -d 'Like --wait, but give up and exit with 1 after this time' -r
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l layer -d 'Which environment variable selects the GPUs on an AMD node' -r -f -a "rocr\t'set ROCR_VISIBLE_DEVICES, which also applies to OpenCL and OpenMP'
hip\t'set HIP_VISIBLE_DEVICES, and leave ROCR_VISIBLE_DEVICES unchanged'"
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l bind-cpus -d 'Bind each rank to CPUs near its GPUs'
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l no-smt -d 'Use one hardware thread of each core (no hyperthreading); implies --bind-cpus'
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l hbm -d 'Use the CPUs\' high-bandwidth memory (HBM), as on a Xeon Max'
complete -c visdev -n "__fish_visdev_using_subcommand claim" -l wait -d 'Wait in a queue until enough GPUs are free'
complete -c visdev -n "__fish_visdev_using_subcommand claim" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain run status ps env topo plan pick check verify capture string claim help" -f -a "list" -d 'List the GPUs that a program will see'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain run status ps env topo plan pick check verify capture string claim help" -f -a "explain" -d 'Explain why each GPU is visible or missing, and how to fix a problem'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain run status ps env topo plan pick check verify capture string claim help" -f -a "run" -d 'Run a program, or each rank of a job, on a GPU of its own'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain run status ps env topo plan pick check verify capture string claim help" -f -a "status" -d 'Show which GPUs are free, who uses the others, and your waiting programs'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain run status ps env topo plan pick check verify capture string claim help" -f -a "ps" -d 'List the processes that use GPUs'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain run status ps env topo plan pick check verify capture string claim help" -f -a "env" -d 'Print shell commands that select GPUs'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain run status ps env topo plan pick check verify capture string claim help" -f -a "topo" -d 'Show how GPUs, NICs, NUMA nodes and CPUs are connected'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain run status ps env topo plan pick check verify capture string claim help" -f -a "plan" -d 'Show in advance which GPUs, CPUs, memory and NICs each rank would get'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain run status ps env topo plan pick check verify capture string claim help" -f -a "pick" -d 'Choose the GPUs for this rank and print them, without running a program'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain run status ps env topo plan pick check verify capture string claim help" -f -a "check" -d 'Check from a job\'s output that no two ranks share a GPU'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain run status ps env topo plan pick check verify capture string claim help" -f -a "verify" -d 'Compare visdev\'s prediction with the GPUs that the real runtime reports'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain run status ps env topo plan pick check verify capture string claim help" -f -a "capture" -d 'Record this node in a file, for use with --node on another machine'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain run status ps env topo plan pick check verify capture string claim help" -f -a "string" -d 'Print a key for an autotuning cache, from a process grid and the order of the GPUs'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain run status ps env topo plan pick check verify capture string claim help" -f -a "claim" -d 'Claim devices for the parent process, as Python\'s visdev.claim() does'
complete -c visdev -n "__fish_visdev_using_subcommand help; and not __fish_seen_subcommand_from list explain run status ps env topo plan pick check verify capture string claim help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
