/* A stand-in for libnvidia-ml.so.1, so that tests drive the real pynvml. Struct layouts are nvml.h's.
 *
 * It answers from the file that FAKE_NVML names, one "question=answer" a line. An answer "!15" is that
 * error code, "!hang" never returns, and a question that is not there is Not Supported.
 * Built with -DOLD_DRIVER it lacks the symbols that driver 470 lacks.
 */
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, NO_LIBRARY = 12, WRONG_VERSION = 25 };
typedef const char *device; /* "0", or "0/3" for a MIG slice; a fresh pointer each time, as NVML's may be */
typedef struct { char legacy[16]; unsigned domain, bus, device, id, subsystem; char bus_id[32]; } pci_info;
typedef struct { unsigned long long total, free, used; } memory_info;
typedef struct { unsigned field, scope; int64_t time, latency; unsigned type, code; uint64_t value; } field_value;
typedef struct { unsigned char cluster[16]; unsigned status, clique; unsigned char state; } fabric_v1;
typedef struct { unsigned version; unsigned char cluster[16]; unsigned status, clique; unsigned char state; unsigned health; } fabric_v2;
typedef struct { unsigned version; unsigned long long counts[11]; unsigned exceeded; } sram_status;
typedef struct { unsigned version, channel, tpc; } repair_status;

static char table[1 << 20] = "\n";
static const char *answer;

static int ask(const char *format, ...) {
    char question[96] = "\n";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(question + 1, sizeof question - 2, format, arguments);
    va_end(arguments);
    const char *line = strstr(table, strcat(question, "="));
    if (!line) return NOT_SUPPORTED;
    answer = line + strlen(question);
    while (!strncmp(answer, "!hang", 5)) sleep(1);
    return *answer == '!' ? atoi(answer + 1) : OK;
}

static int number(int code, unsigned *out) {
    if (!code) *out = strtoul(answer, NULL, 0);
    return code;
}

static int text(int code, char *out, unsigned size) {
    if (!code) snprintf(out, size, "%.*s", (int)strcspn(answer, "\n"), answer);
    return code;
}

static int pci(int code, pci_info *out) {
    if (!code) {
        sscanf(answer, "%x:%x:%x.0 %x", &out->domain, &out->bus, &out->device, &out->id);
        memset(out->bus_id, 0xff, sizeof out->bus_id - 1); /* unprintable, as a switch's can be */
    }
    return code;
}

static int mask(int code, unsigned words, unsigned long *out) {
    unsigned first, last;
    if (!code && sscanf(answer, "%u-%u", &first, &last) == 2)
        for (; first <= last && first / 64 < words; first++) out[first / 64] |= 1ul << first % 64;
    return code;
}

int nvmlInitWithFlags(unsigned flags) {
    FILE *file = getenv("FAKE_NVML") ? fopen(getenv("FAKE_NVML"), "r") : NULL;
    if (!file) return NO_LIBRARY;
    table[1 + fread(table + 1, 1, sizeof table - 2, file)] = 0;
    fclose(file);
    return ask("init");
}
int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int code) { return "fake error"; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { return text(ask("driver"), out, size); }
int nvmlSystemGetCudaDriverVersion(unsigned *out) { return number(ask("cuda"), out); }
int nvmlDeviceGetCount_v2(unsigned *out) { return number(ask("count"), out); }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, device *out) {
    char name[16];
    sprintf(name, "%u", index);
    *out = strdup(name);
    return ask("open %u", index);
}

int nvmlDeviceGetMigDeviceHandleByIndex(device d, unsigned slot, device *out) {
    char name[32];
    sprintf(name, "%s/%u", d, slot);
    *out = strdup(name);
    return ask("uuid %s", name) ? NOT_FOUND : OK;
}

#define TEXT(call, key) int nvmlDeviceGet##call(device d, char *out, unsigned size) { return text(ask(key " %s", d), out, size); }
#define NUMBER(call, key) int nvmlDeviceGet##call(device d, unsigned *out) { return number(ask(key " %s", d), out); }
#define INDEXED(call, key) int nvmlDeviceGet##call(device d, unsigned n, unsigned *out) { return number(ask(key " %s %u", d, n), out); }
TEXT(Name, "name") TEXT(UUID, "uuid") TEXT(VbiosVersion, "vbios")
NUMBER(MaxPcieLinkGeneration, "gen") NUMBER(MaxPcieLinkWidth, "max_width") NUMBER(CurrPcieLinkWidth, "width")
NUMBER(CurrPcieLinkGeneration, "idle_gen") NUMBER(MaxMigDeviceCount, "mig_slots")
NUMBER(GpuInstanceId, "gpu_instance") NUMBER(ComputeInstanceId, "compute_instance") NUMBER(Attributes_v2, "sms")
INDEXED(ClockInfo, "clock") INDEXED(MaxClockInfo, "max_clock") INDEXED(NvLinkRemoteDeviceType, "remote_type")

int nvmlDeviceGetPciInfo_v3(device d, pci_info *out) { return pci(ask("pci %s", d), out); }
int nvmlDeviceGetNvLinkRemotePciInfo_v2(device d, unsigned n, pci_info *out) { return pci(ask("remote %s %u", d, n), out); }
int nvmlDeviceGetCpuAffinity(device d, unsigned words, unsigned long *out) { return mask(ask("cpus %s", d), words, out); }
int nvmlDeviceGetMemoryAffinity(device d, unsigned words, unsigned long *out, unsigned scope) { return mask(ask("numa %s", d), words, out); }
int nvmlDeviceGetTopologyCommonAncestor(device a, device b, unsigned *out) { return number(ask("ancestor %s %s", a, b), out); }
int nvmlDeviceGetP2PStatus(device a, device b, unsigned kind, unsigned *out) { return number(ask("peer %s %s", a, b), out); }
int nvmlDeviceGetMigMode(device d, unsigned *now, unsigned *pending) { return number(number(ask("mig %s", d), now), pending); }

int nvmlDeviceGetNvLinkState(device d, unsigned n, unsigned *out) {
    int code = number(ask("link %s %u", d, n), out);
    return code == NOT_SUPPORTED && n >= 18 ? INVALID_ARGUMENT : code;
}

int nvmlDeviceGetCudaComputeCapability(device d, int *major, int *minor) {
    int code = ask("capability %s", d);
    if (!code) sscanf(answer, "%d.%d", major, minor);
    return code;
}

int nvmlDeviceGetMemoryInfo(device d, memory_info *out) {
    int code = ask("memory %s", d);
    if (!code) *out = (memory_info){strtoull(answer, NULL, 0), 1 << 20, 0};
    return code;
}

static int wide(int code, unsigned long long *out) {
    if (!code) *out = strtoull(answer, NULL, 0);
    return code;
}

NUMBER(PcieReplayCounter, "replays") NUMBER(RetiredPagesPendingStatus, "retirement_pending")
int nvmlDeviceGetCurrentClocksThrottleReasons(device d, unsigned long long *out) { return wide(ask("reasons %s", d), out); }
int nvmlDeviceGetTotalEccErrors(device d, unsigned kind, unsigned period, unsigned long long *out) { return wide(ask("ecc %s %u %u", d, kind, period), out); }
int nvmlDeviceGetNvLinkErrorCounter(device d, unsigned n, unsigned counter, unsigned long long *out) { return wide(ask("link_errors %s %u %u", d, counter, n), out); }

int nvmlDeviceGetRemappedRows(device d, unsigned *correctable, unsigned *uncorrectable, unsigned *pending, unsigned *failed) {
    int code = ask("rows %s", d);
    if (!code) sscanf(answer, "%u %u %u %u", correctable, uncorrectable, pending, failed);
    return code;
}

/* A field that fails does not fail the call, and its value is then rubbish. */
int nvmlDeviceGetFieldValues(device d, int count, field_value *values) {
    for (field_value *v = values; v < values + count; v++) {
        v->code = ask("field %s %u %u", d, v->field, v->scope);
        v->type = 1;
        v->value = 0xdeadbeef00000000u | (v->code ? 77 : strtoul(answer, NULL, 0));
    }
    return OK;
}

#ifndef OLD_DRIVER
NUMBER(VirtualizationMode, "virtualization") NUMBER(NumGpuCores, "cores") NUMBER(MemoryBusWidth, "bus_bits")

int nvmlDeviceGetSramEccErrorStatus(device d, sram_status *out) {
    return out->version == 0x01000068 ? number(ask("sram_worn %s", d), &out->exceeded) : WRONG_VERSION;
}

int nvmlDeviceGetRepairStatus(device d, repair_status *out) {
    int code = out->version == 0x0100000c ? ask("repair %s", d) : WRONG_VERSION;
    if (!code) sscanf(answer, "%u %u", &out->channel, &out->tpc);
    return code;
}

int nvmlDeviceGetGpuFabricInfo(device d, fabric_v1 *out) {
    int code = ask("fabric %s", d), used = 0;
    if (code) return code;
    sscanf(answer, "%hhu %u %u %n", &out->state, &out->status, &out->clique, &used);
    for (int n = 0; n < 16; n++) sscanf(answer + used + 2 * n, "%2hhx", &out->cluster[n]);
    return OK;
}

int nvmlDeviceGetGpuFabricInfoV(device d, fabric_v2 *out) {
    fabric_v1 info;
    if (out->version != 0x02000024) return WRONG_VERSION;
    int code = ask("fabric_v2");
    if (code || (code = nvmlDeviceGetGpuFabricInfo(d, &info))) return code;
    *out = (fabric_v2){.version = out->version, .status = info.status, .clique = info.clique, .state = info.state};
    number(ask("health %s", d), &out->health);
    memcpy(out->cluster, info.cluster, 16);
    return OK;
}
#endif
