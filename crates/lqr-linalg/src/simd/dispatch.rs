//! Selection of the instruction set at run time.

/// The instruction set with registers of at most 256 bits, for columns padded to four entries.
#[cfg(target_arch = "x86_64")]
pub type Simd256 = pulp::x86::V3;
/// The instruction set with registers of at most 256 bits, for columns padded to four entries.
#[cfg(target_arch = "aarch64")]
pub type Simd256 = pulp::aarch64::Neon;
/// The instruction set with registers of at most 256 bits, for columns padded to four entries.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub type Simd256 = pulp::Scalar;

/// [`Simd256`], if this CPU supports it.
#[inline(always)]
pub fn detect_simd256() -> Option<Simd256> {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    return Simd256::try_new();
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    None
}

/// Evaluates the body with `simd` bound to the widest instruction set of this CPU; with `256`
/// first, to [`Simd256`](crate::simd::Simd256); with `512` first, to AVX-512. A CPU without that
/// instruction set evaluates the expression after `else`, by default the portable body.
#[macro_export]
macro_rules! with_simd {
    (|$simd:ident| $body:expr $(, else $otherwise:expr)?) => {
        $crate::with_simd!(512, |$simd| $body,
            else $crate::with_simd!(256, |$simd| $body $(, else $otherwise)?))
    };
    (256, |$simd:ident| $body:expr) => {
        $crate::with_simd!(256, |$simd| $body, else $crate::simd::run_portable(
            #[inline(always)]
            |$simd| $body,
        ))
    };
    (256, |$simd:ident| $body:expr, else $otherwise:expr) => {
        match $crate::simd::detect_simd256() {
            Some($simd) => $crate::simd::run_vectorized($simd, #[inline(always)] || $body),
            None => $otherwise,
        }
    };
    (512, |$simd:ident| $body:expr, else $otherwise:expr) => {
        match $crate::simd::pulp::Arch::new() {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::pulp::Arch::V4($simd) => {
                $crate::simd::run_vectorized($simd, #[inline(always)] || $body)
            }
            _ => $otherwise,
        }
    };
}

/// Runs `kernel` with the instructions of `simd` enabled. The `FnOnce` bound matters: any other
/// closure is called through a shim that may not be inlined, and so lacks those instructions.
#[inline(always)]
pub fn run_vectorized<T>(simd: impl pulp::Simd, kernel: impl FnOnce() -> T) -> T {
    simd.vectorize(kernel)
}

/// Runs `kernel` with the instructions that every CPU has, out of line.
#[inline(never)]
pub fn run_portable<T>(kernel: impl FnOnce(pulp::Scalar) -> T) -> T {
    kernel(pulp::Scalar)
}

/// Runs scalar code that the compiler vectorizes, with the widest instruction set of this CPU.
/// Mark `kernel`, and all that it calls, `#[inline(always)]`.
#[inline(always)]
pub fn dispatch_simd<T>(kernel: impl FnOnce() -> T) -> T {
    with_simd!(|_simd| kernel())
}

/// The name of the instruction set that [`with_simd!`](crate::with_simd) selects.
pub fn instruction_set() -> &'static str {
    let name = if cfg!(target_arch = "x86_64") { "AVX2" } else { "NEON" };
    with_simd!(512, |_simd| "AVX-512", else detect_simd256().map_or("baseline", |_| name))
}
