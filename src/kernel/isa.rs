//! Run-time detection of the instruction set, and dispatch to code compiled for it.

use std::sync::LazyLock;

use fearless_simd::Level;
pub(crate) use fearless_simd::Simd;
#[cfg(target_arch = "x86_64")]
use fearless_simd::{Avx2, Avx512, Sse2};

#[cfg(target_arch = "x86_64")]
type Baseline = Sse2;
#[cfg(target_arch = "aarch64")]
type Baseline = fearless_simd::Neon;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
type Baseline = fearless_simd::Fallback;

/// The instruction sets that kernels are compiled for. Each adds build time, so SSE4.2 uses the baseline.
#[derive(Clone, Copy)]
pub(crate) enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    Baseline(Baseline),
}

impl Isa {
    /// The instruction set of this process, detected on first use.
    #[inline]
    pub fn current() -> Self {
        static CURRENT: LazyLock<Isa> = LazyLock::new(|| Isa::detect(Level::new()));
        *CURRENT
    }

    /// The token of the baseline, which every instruction set of the architecture includes.
    #[inline(always)]
    pub fn to_baseline(self) -> Baseline {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(token) => token.level().as_sse2().expect("AVX-512 includes SSE2"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(token) => token.level().as_sse2().expect("AVX2 includes SSE2"),
            Self::Baseline(token) => token,
        }
    }

    #[cfg(target_arch = "x86_64")]
    fn detect(level: Level) -> Self {
        let max_isa = read_max_isa();
        match (level.as_avx512(), level.as_avx2()) {
            (Some(token), _) if max_isa != "avx2" && max_isa != "portable" => Self::Avx512(token),
            (_, Some(token)) if max_isa != "portable" => Self::Avx2(token),
            _ => Self::Baseline(level.as_sse2().expect("SSE2 is part of x86-64")),
        }
    }

    #[cfg(target_arch = "aarch64")]
    fn detect(level: Level) -> Self {
        Self::Baseline(level.as_neon().expect("NEON is part of AArch64"))
    }

    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    fn detect(_: Level) -> Self {
        Self::Baseline(Baseline::new())
    }
}

/// The highest instruction set that `RHDB_SIMD` allows, or an empty string if the variable is not set.
#[cfg(target_arch = "x86_64")]
pub(super) fn read_max_isa() -> String {
    std::env::var("RHDB_SIMD").unwrap_or_default()
}

/// The instruction set in use: `"avx512"`, `"avx2"`, `"neon"` or `"portable"`.
///
/// It is the widest that the CPU supports, unless the environment variable `RHDB_SIMD` restricts it to
/// `avx2` or `portable` on x86-64. Results do not depend on it.
pub fn simd_level() -> &'static str {
    match Isa::current() {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512(_) => "avx512",
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2(_) => "avx2",
        Isa::Baseline(_) if cfg!(target_arch = "aarch64") => "neon",
        Isa::Baseline(_) => "portable",
    }
}

/// Evaluates `$body` compiled for the current instruction set, with its token bound to `$simd`.
///
/// Target features apply only to code that is inlined into `$body`, so mark its callees, including
/// closures, `#[inline(always)]`. A rayon task does not inherit them: dispatch inside the task.
/// With debug assertions, which multiply the size of inlined code, `$body` is compiled for the baseline only.
macro_rules! with_simd {
    ($simd:pat => $body:expr) => {
        match $crate::kernel::Isa::current() {
            #[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
            $crate::kernel::Isa::Avx512(token) => $crate::kernel::with_simd!(@run token, $simd => $body),
            #[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
            $crate::kernel::Isa::Avx2(token) => $crate::kernel::with_simd!(@run token, $simd => $body),
            isa => {
                let token = isa.to_baseline();
                $crate::kernel::with_simd!(@run token, $simd => $body)
            }
        }
    };
    (@run $token:ident, $simd:pat => $body:expr) => {{
        // Each call site has its own function, so that its body is compiled once, in the codegen unit of its
        // module. Otherwise all bodies are copied into the unit of rayon's generic code, which one core compiles.
        #[inline(never)]
        fn run_vectorized<S: $crate::kernel::Simd, R>(token: S, body: impl FnOnce() -> R) -> R {
            token.vectorize(body)
        }
        run_vectorized($token, #[inline(always)] || {
            let $simd = $token;
            $body
        })
    }};
}
pub(crate) use with_simd;
