/* Every part of the C API, on a node of 4 AMD GPUs and 2 NICs in VISDEV_ROOT. */
#define _GNU_SOURCE
#include "check.h"

static visdev_list *open_with(const char *first, const char *second) {
    const char *env[] = {first, second, NULL};
    visdev_options *options = visdev_options_new();
    visdev_list *list;
    CHECK(visdev_options_set_env(options, env) == VISDEV_OK);
    CHECK(visdev_open(options, &list) == VISDEV_OK);
    visdev_options_free(options);
    return list;
}

static void bad_arguments(void) {
    visdev_options *options = visdev_options_new();
    visdev_list *list = (visdev_list *)options;
    const char *malformed[] = {"NO_EQUALS", NULL}, *empty[] = {NULL};
    SAME(visdev_last_error(), "");
    FAILS(visdev_open(NULL, NULL), VISDEV_ERROR_ARGUMENT, "NULL");
    FAILS(visdev_count(NULL), VISDEV_ERROR_ARGUMENT, "`list` is NULL");
    FAILS(visdev_uuid(NULL, 0), NULL, "NULL");
    FAILS(visdev_options_set(options, "colour", "red"), VISDEV_ERROR_ARGUMENT, "`colour`");
    FAILS(visdev_options_set(options, "runtime", "vulkan"), VISDEV_ERROR_ARGUMENT, "`vulkan`");
    FAILS(visdev_options_set(options, "nic-filter", "("), VISDEV_ERROR_ARGUMENT, "unclosed group");
    FAILS(visdev_options_set(options, "local-rank", "-1"), VISDEV_ERROR_ARGUMENT, "local-rank");
    FAILS(visdev_options_set(options, NULL, "x"), VISDEV_ERROR_ARGUMENT, "`key`");
    FAILS(visdev_options_set_env(options, malformed), VISDEV_ERROR_ARGUMENT, "NAME=value");
    CHECK(visdev_options_set(options, "root", "/no/such/root") == VISDEV_OK);
    SAME(visdev_options_get(options, "root"), "/no/such/root");
    FAILS(visdev_open(options, &list), VISDEV_ERROR_INPUT, "/no/such/root");
    CHECK(list == NULL);
    CHECK(visdev_options_set(options, "root", NULL) == VISDEV_OK);
    CHECK(visdev_options_set(options, "probe", "in-process") == VISDEV_OK && visdev_options_set_env(options, empty) == 0);
    FAILS(visdev_open(options, &list), VISDEV_ERROR_ARGUMENT, "in-process");
    CHECK(visdev_options_set(options, "probe", NULL) == VISDEV_OK && visdev_options_set(options, "helper", "/no/such") == 0);
    FAILS(visdev_options_set(options, "node", "example:arm"), VISDEV_ERROR_ARGUMENT, "example:nvidia");
    CHECK(visdev_options_set(options, "node", "example:nvidia") == VISDEV_OK && visdev_open(options, &list) == VISDEV_OK);
    CHECK(visdev_count(list) == 4 && visdev_nvml_index(list, 3) == 3);
    visdev_close(list);
    SAME(visdev_started_reader("CUDA_VISIBLE_DEVICES"), "");
    FAILS(visdev_set_error(VISDEV_ERROR_INPUT, "our own"), VISDEV_ERROR_INPUT, "our own");
    visdev_options_free(options);
    visdev_close(NULL), visdev_options_free(NULL), visdev_pick_close(NULL), visdev_change_free(NULL);
}

static void facts_and_look_ups(void) {
    visdev_list *list = open_with("ROCR_VISIBLE_DEVICES=3,1", NULL);
    int ordinals[2] = {9, 9};
    CHECK(visdev_count(list) == 2 && visdev_certainty(list) == VISDEV_EXACT && visdev_startup(list) == VISDEV_STARTUP_OK);
    SAME(visdev_runtime(list), "hip");
    SAME(visdev_source(list), "kernel");
    SAME(visdev_vendor(list, 0), "amd");
    SAME(visdev_name(list, 0), "AMD Instinct MI250X");
    SAME(visdev_key(list, 0), "0000:13:00.0");
    SAME(visdev_pci(list, 1), "0000:11:00.0");
    SAME(visdev_uuid(list, 0), "GPU-a3a3a3a3a3a3a3a3");
    SAME(visdev_cpus(list, 0), "16-31,80-95");
    CHECK(memcmp(visdev_uuid_bytes(list, 0), "a3a3a3a3a3a3a3a3", 16) == 0);
    CHECK(visdev_index(list, 0) == 3 && visdev_numa(list, 0) == 1 && visdev_part(list, 0) == VISDEV_NONE);
    SAME(visdev_device_node(list, 0), "/dev/dri/renderD131");
    CHECK(visdev_nvml_index(list, 0) == VISDEV_NONE && visdev_is_integrated(list, 0) == 0);
    CHECK(visdev_peer_count(list, 0) == 1 && visdev_link_count(list, 0, 1) == 2 && visdev_link_is_switched(list, 0, 1) == 0);
    SAME(visdev_link(list, 0, 1), "xgmi");
    SAME(visdev_link(list, 0, 0), "");
    FAILS(visdev_link(list, 0, 2), NULL, "no ordinal 2");
    CHECK(visdev_tile_count(list, 0) == 0);
    FAILS(visdev_tile(list, 0, 0), VISDEV_ERROR_ARGUMENT, "no tile 0");
    FAILS(visdev_uuid(list, 2), NULL, "no ordinal 2");
    FAILS(visdev_index(list, -1), VISDEV_ERROR_ARGUMENT, "no ordinal -1");

    CHECK(visdev_find(list, "11:00") == 1 && visdev_find(list, "gpu-A3") == 0 && visdev_find_index(list, 1, VISDEV_NONE) == 1);
    CHECK(visdev_find_uuid_bytes(list, visdev_uuid_bytes(list, 1)) == 1);
    CHECK(visdev_find_list(list, "index:1,0", ordinals, 1) == 2 && ordinals[0] == 1 && ordinals[1] == 9);
    FAILS(visdev_find(list, "name:MI250"), VISDEV_ERROR_AMBIGUOUS, "ordinal 1 = index 1");
    FAILS(visdev_find_index(list, 0, VISDEV_NONE), VISDEV_ERROR_NOT_FOUND, "index 0");
    visdev_close(list);
}

static void strings(void) {
    visdev_list *list = open_with("ROCR_VISIBLE_DEVICES=3,1", NULL);
    int grid[4] = {1, 1, 2, 2};
    char text[4096];
    CHECK(visdev_topology_string(list, grid, 4, NULL, 0) == 23);
    FAILS(visdev_topology_string(list, grid, 4, text, 6), 23, "needs 24");
    SAME(text, ",topo");
    CHECK(visdev_topology_string(list, grid, 4, text, sizeof text) == 23);
    SAME(text, ",topo=1x1x2x2,order=3:1");
    CHECK(visdev_quda_topology_string(list, grid, 4, text, sizeof text) > 0);
    SAME(text, ",topo=1122,order=31");
    FAILS(visdev_topology_string(list, NULL, 4, text, sizeof text), VISDEV_ERROR_ARGUMENT, "`grid`");
    FAILS(visdev_topology_string(list, grid, -4, text, sizeof text), VISDEV_ERROR_ARGUMENT, "-4");
    FAILS(visdev_topology_string(list, grid, 4, NULL, 8), VISDEV_ERROR_ARGUMENT, "`buffer`");
    CHECK(visdev_explain(list, text, sizeof text) > 0 && strstr(text, "keeps index 3"));
    CHECK(visdev_affinity(text, sizeof text) > 0 && strlen(visdev_version()) >= 5);
    visdev_close(list);
}

static void notes_and_changes(void) {
    visdev_list *list = open_with("ROCR_VISIBLE_DEVICES=2,3", "CUDA_VISIBLE_DEVICES=2,3");
    const visdev_note *note = visdev_list_note(list, 0);
    const visdev_change *fix = visdev_note_fix(note);
    visdev_change *change;
    int ordinals[2] = {1, 0};
    char text[512];
    SAME(visdev_note_code(note), "double-filter");
    SAME(visdev_note_variable(note), "CUDA_VISIBLE_DEVICES");
    CHECK(visdev_note_severity(note) == VISDEV_SEVERITY_ERROR && strstr(visdev_note_message(note), "renumbered"));
    CHECK(visdev_list_note(list, 1) == NULL && visdev_change_count(fix) == 1);
    SAME(visdev_change_name(fix, 0), "CUDA_VISIBLE_DEVICES");
    SAME(visdev_change_value(fix, 0), "");
    visdev_close(list);

    list = open_with("HIP_VISIBLE_DEVICES=2,3", NULL);
    CHECK(visdev_normal_form(list, &change) == VISDEV_OK && visdev_change_script(change, "csh", text, sizeof text) > 0);
    CHECK(strstr(text, "setenv ROCR_VISIBLE_DEVICES 2,3;\n") && visdev_change_note(change, 0) == NULL);
    visdev_change_free(change);
    CHECK(visdev_narrow(list, ordinals, 2, &change) == VISDEV_OK && visdev_change_script(change, "sh", text, sizeof text) > 0);
    CHECK(strstr(text, "export ROCR_VISIBLE_DEVICES=3,2;\n"));
    visdev_change_free(change);
    CHECK(visdev_narrow_by_uuid(list, ordinals, 1, &change) == VISDEV_OK && visdev_change_script(change, "sh", text, sizeof text) > 0);
    CHECK(strstr(text, "=GPU-a3a3a3a3a3a3a3a3;\n"));
    visdev_change_free(change);
    visdev_close(list);
}

static void placement(void) {
    visdev_list *list = open_with("MPI_LOCALRANKID=2", "MPI_LOCALNRANKS=4");
    visdev_options *options = visdev_options_new(), *copy;
    visdev_pick *pick;
    visdev_change *change;
    const char *keys[] = {"0000:18:00.0/1", "0000:42:00.0", "0000:18:00.0"};
    CHECK(visdev_pick_open(list, NULL, &pick) == VISDEV_OK && visdev_pick_ordinal(pick) == 2);
    SAME(visdev_pick_launcher(pick), "hydra");
    CHECK(visdev_pick_local_rank(pick) == 2 && visdev_pick_local_size(pick) == 4 && visdev_pick_node_devices(pick) == 4);
    CHECK(visdev_pick_rank(pick) == VISDEV_NONE && visdev_pick_size(pick) == VISDEV_NONE && *visdev_pick_host(pick));
    CHECK(visdev_pick_note(pick, 0) == NULL && visdev_bind(list, pick, "none", &change) == VISDEV_OK);
    SAME(visdev_change_value(change, 0), "2");
    visdev_change_free(change);
    CHECK(visdev_bind_nic(list, pick, &change) == VISDEV_OK);
    SAME(visdev_change_value(change, 0), "mlx5_1:1");
    visdev_change_free(change);
    visdev_pick_close(pick);

    CHECK(visdev_options_set(options, "local-size", "5") == VISDEV_OK);
    copy = visdev_options_copy(options);
    FAILS(visdev_pick_open(list, copy, &pick), VISDEV_ERROR_REFUSED, "5 ranks");
    visdev_options_free(copy), visdev_options_free(options);
    CHECK(visdev_check_keys(keys, 2, 0) == VISDEV_OK && visdev_check_keys(keys, 3, 1) == VISDEV_OK);
    FAILS(visdev_check_keys(keys, 3, 0), VISDEV_ERROR_REFUSED, "ranks 2 and 0");

    SAME(visdev_nic(list, 3), "mlx5_1");
    SAME(visdev_nic_name(list, 0), "mlx5_0");
    SAME(visdev_nic_pci(list, 0), "0000:a0:00.0");
    SAME(visdev_distance(list, 0, 0), "PIX");
    SAME(visdev_device_distance(list, 0, 2), "SYS");
    SAME(visdev_nic_distance(list, 0, 1), "SYS");
    CHECK(visdev_nic_count(list) == 2 && visdev_nic_is_active(list, 1) == 1 && visdev_nic_is_fit(list, 1) == 1);
    CHECK(visdev_is_nearest(list, 0, 0) == 1 && visdev_is_nearest(list, 0, 1) == 0 && visdev_locality_note(list, 0) == NULL);
    CHECK(visdev_nic_is_accessible(list, 1) == 1 && visdev_locality_certainty(list) == VISDEV_EXACT);
    FAILS(visdev_nic_name(list, 2), NULL, "no NIC 2");
    visdev_close(list);
}

static void plans(void) {
    visdev_list *list = open_with("ROCR_VISIBLE_DEVICES=3,2,1,0", NULL), *other = open_with("ROCR_VISIBLE_DEVICES=3", NULL);
    visdev_options *options = visdev_options_new();
    visdev_plan *plan;
    visdev_pick *own;
    const visdev_pick *pick;
    const int grid[] = {2};
    char offers[2048];
    int length;
    CHECK(visdev_options_set(options, "devices-per-rank", "2") == VISDEV_OK);
    FAILS(visdev_plan_open(list, options, 3, &plan), VISDEV_ERROR_REFUSED, "share");
    FAILS(visdev_plan_open(list, options, -1, &plan), VISDEV_ERROR_ARGUMENT, "at least one rank");
    CHECK(visdev_plan_open(list, options, 2, &plan) == VISDEV_OK && visdev_plan_count(plan) == 2);
    pick = visdev_plan_pick(plan, 0);
    CHECK(visdev_pick_count(pick) == 2 && visdev_pick_device(pick, 1) == 1 && visdev_plan_note(plan, 0) == NULL);
    CHECK(visdev_pick_memory(pick, 0) == 1 && visdev_pick_memory(pick, 1) == VISDEV_NONE);
    CHECK(visdev_pick_index(pick, 1) == 2 && visdev_pick_part(pick, 1) == VISDEV_NONE);
    SAME(visdev_pick_key(pick, 1), "0000:12:00.0");
    SAME(visdev_pick_pci(pick, 1), "0000:12:00.0");
    SAME(visdev_pick_uuid(pick, 1), "GPU-a2a2a2a2a2a2a2a2");
    SAME(visdev_pick_cpus(pick), "16-31,80-95");
    SAME(visdev_plan_nic(plan, 0, 0), "mlx5_1");
    SAME(visdev_plan_nic(plan, 0, 1), "");
    FAILS(visdev_plan_pick(plan, 2), NULL, "no local rank 2");
    FAILS(visdev_pick_device(pick, 2), VISDEV_ERROR_ARGUMENT, "no device 2");
    visdev_plan_close(plan), visdev_plan_close(NULL);

    /* Rank 0 leaves its first device to rank 1, which has no other. */
    CHECK(visdev_options_set(options, "devices-per-rank", NULL) == VISDEV_OK && visdev_options_set(options, "cpus", "5") == VISDEV_OK);
    CHECK(visdev_options_set(options, "policy", "round-robin") == VISDEV_OK);
    length = visdev_offer(list, options, offers, 1024);
    offers[length] = '\n';
    CHECK(visdev_options_set(options, "comm-rank", "9") == VISDEV_OK);
    CHECK(length > 0 && visdev_offer(other, options, offers + length + 1, 1024) > 0);
    CHECK(visdev_options_set(options, "offers", offers) == VISDEV_OK && visdev_pick_open(list, options, &own) == VISDEV_OK);
    CHECK(visdev_pick_ordinal(own) == 1 && visdev_pick_local_size(own) == 2);
    SAME(visdev_pick_affinity(own), "5");
    SAME(visdev_pick_boot(own), "");
    SAME(visdev_pick_job(own), "");
    CHECK(visdev_pick_is_far(own) == 1 && visdev_pick_is_far(NULL) == VISDEV_ERROR_ARGUMENT);
    CHECK(visdev_pick_sharers(own) == 1);

    /* With the offers, a plan has the real ranks. It outlives its list. */
    FAILS(visdev_plan_open(list, options, 3, &plan), VISDEV_ERROR_ARGUMENT, "2 offers");
    CHECK(visdev_plan_open(list, options, 2, &plan) == VISDEV_OK);
    visdev_pick_close(own), visdev_options_free(options), visdev_close(list), visdev_close(other);
    pick = visdev_plan_find(plan, 9);
    CHECK(pick == visdev_plan_pick(plan, 1) && visdev_pick_ordinal(pick) == 0 && visdev_pick_index(pick, 0) == 3);
    CHECK(visdev_plan_find(plan, 1) == NULL && visdev_plan_find(plan, -2) == NULL && visdev_plan_find(NULL, 0) == NULL);
    CHECK(visdev_pick_ordinal(visdev_plan_find(plan, 1)) == VISDEV_ERROR_ARGUMENT);
    SAME(visdev_plan_link(plan, 0, 1), "PIX");
    SAME(visdev_plan_link(plan, 1, 1), "same");
    FAILS(visdev_plan_link(plan, 0, 2), NULL, "no local rank 2");
    FAILS(visdev_plan_link(plan, -1, 0), NULL, "no local rank -1");
    CHECK(visdev_plan_topology_string(plan, grid, 1, offers, sizeof offers) == 17);
    SAME(offers, ",topo=2,order=2:3");
    visdev_plan_close(plan);
}

static void strings_without_a_plan(void) {
    visdev_list *list = open_with("ROCR_VISIBLE_DEVICES=3,1", NULL);
    visdev_list *placed = open_with("ROCR_VISIBLE_DEVICES=3,1", "VISDEV_KEY=0000:11:00.0");
    const int grid[] = {2};
    char text[64];
    CHECK(visdev_rank_order(list, text, sizeof text) == 3);
    SAME(text, "3:1");
    CHECK(visdev_rank_order(placed, text, sizeof text) == 1);
    SAME(text, "1");
    CHECK(visdev_node_topology_string(list, "1\n\n1", grid, 1, text, sizeof text) > 0);
    SAME(text, ",topo=2,order=3:1");
    CHECK(visdev_node_topology_string(list, "1\n\n0:2", grid, 1, text, sizeof text) > 0);
    SAME(text, ",topo=2,order=1:0:2");
    FAILS(visdev_node_topology_string(list, "1\n0 2", grid, 1, text, sizeof text), VISDEV_ERROR_ARGUMENT, "`0 2`");
    visdev_close(list), visdev_close(placed);
}

static void version(void) {
    char text[32];
    snprintf(text, sizeof text, "%d.%d.%d", VISDEV_VERSION_MAJOR, VISDEV_VERSION_MINOR, VISDEV_VERSION_PATCH);
    SAME(visdev_version(), text);
}

int main(void) {
    version();
    bad_arguments();
    facts_and_look_ups();
    strings();
    notes_and_changes();
    placement();
    plans();
    strings_without_a_plan();
    puts("ok");
    return 0;
}
