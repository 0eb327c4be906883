import { constants } from "node:os";

const { EPERM, ENOSYS, EAFNOSUPPORT, EOPNOTSUPP } = constants.errno;

/** The kernel's names for its calling conventions, in the order of the numbers below. */
const ABIS = { x64: 0xc000003e, arm64: 0xc00000b7, ia32: 0x40000003 };

type Numbers = [x64: number | undefined, arm64: number | undefined, ia32: number | undefined];
/** One instruction of classic BPF. The two jumps count instructions to skip. */
type Instruction = [code: number, ifTrue: number, ifFalse: number, value: number];

const load = (offset: number): Instruction => [0x20, 0, 0, offset];
const [NUMBER, ABI] = [load(0), load(4)];
/** The low half, which is all that the kernel reads of these arguments. */
const argument = (index: number) => load(16 + 8 * index);
const refuse = (errno: number): Instruction => [0x06, 0, 0, 0x50000 | errno];
const ALLOW: Instruction = [0x06, 0, 0, 0x7fff0000];
const guard =
  (code: number) =>
  (value: number, ...then: Instruction[]): Instruction[] => [[code, 0, then.length, value], ...then];
const [ifEqual, ifAtLeast, ifAnyBit] = [guard(0x15), guard(0x35), guard(0x45)];

const CLONE_NEWUSER = 0x10000000;
const X32_CALL = 0x40000000;
const FALLOC_FL_PUNCH_HOLE = 2;
/** The others are obscure protocols, or like AF_VSOCK lead out of the network namespace. */
const FAMILIES = { unix: 1, inet: 2, inet6: 10, netlink: 16 };

/** Parts of the kernel that builds and tests do without, and that exploits of it have often gone through. */
const FORBIDDEN: Record<string, Numbers> = {
  add_key: [248, 217, 286],
  request_key: [249, 218, 287],
  keyctl: [250, 219, 288],
  bpf: [321, 280, 357],
  perf_event_open: [298, 241, 336],
  userfaultfd: [323, 282, 374],
  fanotify_init: [300, 262, 338],
  modify_ldt: [154, undefined, 123],
  mount: [165, 40, 21],
  umount2: [166, 39, 52],
  pivot_root: [155, 41, 217],
  setns: [308, 268, 346],
  open_by_handle_at: [304, 265, 342],
  init_module: [175, 105, 128],
  finit_module: [313, 273, 350],
  delete_module: [176, 106, 129],
  kexec_load: [246, 104, 283],
  kexec_file_load: [320, 294, undefined],
  quotactl: [179, 60, 131],
  syslog: [103, 116, 103],
};

/** io_uring, the newer calls for mounts, and clone3, whose flags no filter can read. Programs fall back from these. */
const ABSENT = [425, 426, 427, 428, 429, 430, 431, 432, 433, 435, 442];

const noUserNamespace = [argument(0), ...ifAnyBit(CLONE_NEWUSER, refuse(EPERM)), ALLOW];
const usualFamilies = [
  argument(0),
  ...Object.values(FAMILIES).flatMap((family) => ifEqual(family, ALLOW)),
  refuse(EAFNOSUPPORT),
];

const RULES: [Numbers, Instruction[]][] = [
  ...Object.values(FORBIDDEN).map((numbers): [Numbers, Instruction[]] => [numbers, [refuse(EPERM)]]),
  ...ABSENT.map((number): [Numbers, Instruction[]] => [[number, number, number], [refuse(ENOSYS)]]),
  [[56, 220, 120], noUserNamespace], // clone
  [[272, 97, 310], noUserNamespace], // unshare
  [[41, 198, 359], usualFamilies], // socket
  [[53, 199, 360], usualFamilies], // socketpair
  // socketcall hides the family behind a pointer, so it may do all but make a socket (1) or a pair (8).
  [
    [undefined, undefined, 102],
    [argument(0), ...[1, 8].flatMap((call) => ifEqual(call, refuse(ENOSYS))), ALLOW],
  ],
  // fallocate takes a whole disk faster than any watchdog can look. Programs write instead, as on NFS or ZFS.
  [
    [285, 47, 324],
    [argument(1), ...ifAnyBit(FALLOC_FL_PUNCH_HOLE, ALLOW), refuse(EOPNOTSUPP)],
  ],
];

/** The system-call filter as bubblewrap takes it, or undefined on a processor whose numbers are not listed here. */
export function seccompFilter(): Buffer | undefined {
  if (!(process.arch in ABIS)) return undefined;
  const program = [
    ABI,
    ...Object.values(ABIS).flatMap((abi, column) =>
      ifEqual(
        abi,
        NUMBER,
        ...ifAtLeast(X32_CALL, refuse(ENOSYS)),
        ...RULES.flatMap(([numbers, verdict]) => {
          const number = numbers[column];
          return number === undefined ? [] : ifEqual(number, ...verdict);
        }),
        ALLOW,
      ),
    ),
    refuse(ENOSYS),
  ];
  const bytes = Buffer.alloc(8 * program.length);
  for (const [index, [code, ifTrue, ifFalse, value]] of program.entries()) {
    bytes.writeUInt16LE(code, 8 * index);
    bytes.writeUInt8(ifTrue, 8 * index + 2);
    bytes.writeUInt8(ifFalse, 8 * index + 3);
    bytes.writeUInt32LE(value, 8 * index + 4);
  }
  return bytes;
}
