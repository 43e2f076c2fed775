// visdev.hpp, with exceptions and without. Its node has four AMD GPUs and two NICs, and argv[1] is an Intel node.
#include <algorithm>
#include <type_traits>

#include <visdev.hpp>

#include "check.h"

using Variables = std::map<std::string, std::string>;

static visdev::List under(Variables env, visdev::Options options = {}) {
    options.env = std::move(env);
    return visdev::visible(options);
}

// `call` takes the pointer for an error, and must fail in each of the ways that it can be asked to.
template <class Call> static void fails(int status, const char *words, Call call) {
    visdev::Error error;
    call(&error);
    CHECK(error && error.status() == status && strstr(error.what(), words));
#ifdef __cpp_exceptions
    try {
        call(nullptr);
        CHECK(!"it throws");
    } catch (const std::runtime_error &thrown) {
        SAME(thrown.what(), error.what());
    }
#else
    call(nullptr);
#endif
}

static void facts_are_those_of_c() {
    const auto gpus = under({{"HIP_VISIBLE_DEVICES", "3,1"}});
    const visdev_list *list = gpus.get();
    CHECK(gpus.size() == 2 && !gpus.empty() && gpus.runtime() == "hip" && gpus.source() == "kernel");
    CHECK(gpus.certainty() == visdev::Certainty::exact && gpus.startup() == visdev::Startup::ok);
    for (auto gpu : gpus) {
        const int at = gpu.ordinal();
        CHECK(gpu.index() == visdev_index(list, at) && gpu.numa() == visdev_numa(list, at));
        CHECK(gpu.key() == visdev_key(list, at) && gpu.pci() == visdev_pci(list, at));
        CHECK(gpu.uuid() == visdev_uuid(list, at) && gpu.vendor() == visdev_vendor(list, at));
        CHECK(gpu.name() == visdev_name(list, at) && gpu.cpus() == visdev_cpus(list, at));
        CHECK(!gpu.part() && gpu.tiles().empty());
    }
    CHECK(gpus[0].index() == 3 && gpus.at(1).uuid() == "GPU-a1a1a1a1a1a1a1a1" && gpus.find("index:1").ordinal() == 1);
    CHECK(gpus[0].device_node() == "/dev/dri/renderD131" && !gpus[0].nvml_index() && !gpus[0].integrated());
    const visdev::Link link = gpus[0].links().value().at(0);
    CHECK(link.peer == 1 && link.kind == "xgmi" && link.count == 2 && !link.switched);
    CHECK(std::count_if(gpus.begin(), gpus.end(), [](const auto &gpu) { return gpu.numa() == 1; }) == 1);
    CHECK(gpus.topology_string({1, 1, 2, 2}) == ",topo=1x1x2x2,order=3:1");
    CHECK(gpus.quda_topology_string({1, 1, 2, 2}) == ",topo=1122,order=31");
    CHECK(gpus.explain().find("HIP_VISIBLE_DEVICES=3,1") != std::string::npos && gpus.explain().back() == '\n');
}

template <class List, class = void> constexpr bool has_begin = false;
template <class List> constexpr bool has_begin<List, std::void_t<decltype(std::declval<List>().begin())>> = true;
static_assert(has_begin<const visdev::List &> && !has_begin<visdev::List>);

// Each list here is gone before what came from it is used.
static void parts_keep_their_list_alive() {
    const auto gpu = under({})[2];
    const auto note = under({{"HIP_VISIBLE_DEVICES", "0-2"}}).notes().at(0);
    const auto fix = under({{"HIP_VISIBLE_DEVICES", "0-2"}}).notes().at(0).fix();
    const auto planned = under({}).plan(2).picks().at(1).device();
    CHECK(gpu.pci() == "0000:12:00.0" && planned.index() == 1 && planned.name() == "AMD Instinct MI250X");
    CHECK(note.code() == "mask-range" && note.variable() == "HIP_VISIBLE_DEVICES" && !note.message().empty());
    CHECK(note.severity() != visdev::Severity::info && fix->variables().at(0).second == "0,1,2");

    auto moved = under({});
    const auto kept = std::move(moved);
    CHECK(kept.size() == 4 && moved.notes().empty());
}

static void picks_and_plans(const char *intel) {
    const auto gpus = under({{"MPI_LOCALRANKID", "1"}, {"MPI_LOCALNRANKS", "2"}, {"CUDA_VISIBLE_DEVICES", "0,1,2,3"}});
    const auto pick = gpus.pick({{"devices-per-rank", "2"}});
    CHECK(pick.device().ordinal() == 2 && pick.devices().at(1).uuid() == "GPU-a3a3a3a3a3a3a3a3");
    CHECK(pick.cpus() == "16-31,80-95" && pick.memory() == std::vector<int>{1} && pick.notes().empty());
    CHECK(pick.launcher() == "hydra" && pick.local_rank() == 1 && pick.local_size() == 2 && !pick.rank() && !pick.size());
    const auto variables = gpus.bind(pick).variables();
    const std::map<std::string, std::optional<std::string>> bound(variables.begin(), variables.end());
    CHECK(bound.at("ROCR_VISIBLE_DEVICES") == "2,3" && !bound.at("CUDA_VISIBLE_DEVICES"));
    CHECK(gpus.bind_nic(pick).variables().at(0).second == "mlx5_1:1" && gpus.bind_nic(pick).notes().empty());

    const auto plan = gpus.plan(2, {{"policy", "spread"}});
    CHECK(plan.picks().at(1).device().index() == 2 && plan.nics(1).at(0) == "mlx5_1" && plan.notes().empty());
    fails(VISDEV_ERROR_ARGUMENT, "no local rank 2", [&](auto error) { CHECK(plan.nics(2, error).empty()); });

    const auto cards = under({{"ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE"}}, {{"root", intel}});
    const auto tile = cards.plan(4).picks().at(3).device();
    CHECK(cards[1].tiles().size() == 2 && tile.ordinal() == 1 && tile.part() == 1 && tile.tiles().empty());
    CHECK(tile.key() == "0000:11:00.0/1" && tile.uuid() != cards[1].uuid() && tile.name() == cards[1].name());
}

static void failures() {
    const auto gpus = visdev::visible();
    const int bad = VISDEV_ERROR_ARGUMENT;
    fails(bad, "no ordinal 4", [&](auto error) { CHECK(gpus.at(4, error).ordinal() < 0); });
    fails(bad, "no ordinal -1", [&](auto error) { CHECK(!gpus.at(-1, error).uuid()); });
    fails(bad, "`colour`", [](auto error) { CHECK(visdev::visible({{"colour", "red"}}, error).empty()); });
    fails(bad, "`cudaa`", [](auto error) { visdev::visible({{"runtime", "cudaa"}}, error); });
    fails(bad, "NUL", [&](auto error) { gpus.find(std::string("1\0002", 3), error); });
    fails(bad, "`best`", [&](auto error) { CHECK(gpus.pick({{"policy", "best"}}, error).device().ordinal() < 0); });
    fails(bad, "grid", [&](auto error) { CHECK(gpus.topology_string({}, error).empty()); });
    fails(bad, "`all`", [&](auto error) { CHECK(gpus.bind(gpus.pick(), "all", error).variables().empty()); });
    fails(VISDEV_ERROR_AMBIGUOUS, "MI250X", [&](auto error) { gpus.find("name:MI250X", error); });
    fails(VISDEV_ERROR_REFUSED, "share", [&](auto error) { CHECK(gpus.plan(5, {}, error).picks().empty()); });

    visdev::Error first;
    const auto none = visdev::visible({{"root", "/no/such"}}, &first);
    const auto pick = none.pick({}, &first);
    CHECK(none.certainty() == visdev::Certainty::unknown && pick.devices().empty() && pick.notes().empty());
    CHECK(none.explain(&first).empty() && first.status() == VISDEV_ERROR_INPUT && strstr(first.what(), "/no/such"));
}

int main(int, char **argv) {
    facts_are_those_of_c();
    parts_keep_their_list_alive();
    picks_and_plans(argv[1]);
    failures();
    puts("ok");
}
