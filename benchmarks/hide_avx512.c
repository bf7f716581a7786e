// Makes the processor report no AVX-512 to this process. OpenVINO's ONEDNN_MAX_CPU_ISA does not reach its
// MLAS products, which ask the processor themselves.

#define _GNU_SOURCE

#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static long allow_cpuid(int allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void answer_cpuid(int number, siginfo_t* info, void* context) {
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  if (info->si_code != SI_KERNEL || memcmp((const void*)registers[REG_RIP], "\x0F\xA2", 2) != 0) {
    signal(number, SIG_DFL);  // A real fault, which happens again on return.
    return;
  }
  const unsigned leaf = registers[REG_RAX];
  const unsigned subleaf = registers[REG_RCX];
  unsigned a, b, c, d;
  allow_cpuid(1);
  __cpuid_count(leaf, subleaf, a, b, c, d);
  allow_cpuid(0);
  if (leaf == 7 && subleaf == 0)
    b &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
}

/// Holds for this thread and those that it starts. Returns 0 if the kernel cannot trap CPUID.
__attribute__((visibility("default"))) int hide_avx512(void) {
  const struct sigaction action = {.sa_sigaction = answer_cpuid, .sa_flags = SA_SIGINFO};
  return sigaction(SIGSEGV, &action, NULL) == 0 && allow_cpuid(0) == 0;
}
