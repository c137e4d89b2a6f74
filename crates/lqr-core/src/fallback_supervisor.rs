//! Switching to the baseline gain while the state is large.

/// `|x|²`, in units of its mean under the baseline gain, above which that gain takes over,
const ACTIVATION_RATIO: f64 = 100.0;
/// and below which the learned gain is restored.
const RELEASE_RATIO: f64 = 4.0;

/// Chooses between one run's learned gain and its baseline gain, with hysteresis.
#[derive(Debug, Clone, Default)]
pub struct FallbackSupervisor {
    nominal_squared_norm: Option<f64>,
    /// Whether the baseline gain is in use.
    pub is_fallback_active: bool,
    is_active_throughout_phase: bool,
}

impl FallbackSupervisor {
    /// Takes the mean `|x|²` of a phase. The first phase sets the nominal value; so does one spent
    /// entirely in fallback, since the noise or the plant has then changed.
    pub fn end_phase(&mut self, mean_squared_norm: f64) {
        let is_outdated = self.nominal_squared_norm.is_none() || self.is_active_throughout_phase;
        if is_outdated && mean_squared_norm > 0.0 && mean_squared_norm.is_finite() {
            self.nominal_squared_norm = Some(mean_squared_norm);
        }
        self.is_active_throughout_phase = self.is_fallback_active;
    }

    /// The range of `|x|²` within which [`FallbackSupervisor::update`] does not switch.
    #[inline]
    pub fn hysteresis_band(&self) -> (f64, f64) {
        match self.nominal_squared_norm {
            Some(nominal) if self.is_fallback_active => (RELEASE_RATIO * nominal, f64::INFINITY),
            Some(nominal) => (0.0, ACTIVATION_RATIO * nominal),
            None => (0.0, f64::INFINITY),
        }
    }

    /// Switches gains if `squared_norm`, which is `|x|²`, is outside that range. Returns whether it did.
    #[inline]
    pub fn update(&mut self, squared_norm: f64) -> bool {
        let (lower, upper) = self.hysteresis_band();
        let switches = squared_norm < lower || squared_norm > upper;
        if switches {
            self.is_fallback_active = !self.is_fallback_active;
            self.is_active_throughout_phase = false;
        }
        switches
    }
}
