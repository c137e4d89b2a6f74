use adaptive::Rng;
use serde_json::json;

use super::{Session, Setup};
use crate::Document;
use crate::mutation::{mutate, read_round_count};

fn read_setup() -> Setup {
    let file = json!({
        "signals": { "inputs": ["u"], "outputs": ["y"] },
        "cost": { "q": 1, "r_rate": 0.1, "x_ref": 5 },
        "limits": { "u_min": 0, "u_max": 10 },
    });
    Setup::read(&Document::from_value(&file).unwrap()).unwrap()
}

/// A session that has learned a first-order plant.
fn session() -> Session {
    let (mut session, mut y) = (Session::new(read_setup(), None).unwrap(), 0.0);
    for _ in 0..120 {
        y = 0.8 * y + 0.2 * session.answer(json!({ "y": y }).to_string().as_bytes()).u[0];
    }
    session
}

#[test]
fn every_mutated_line_gets_an_input_within_the_limits() {
    let (mut rng, mut session) = (Rng::new(1), session());
    for round in 0..read_round_count(10_000) {
        if round % 1000 == 0 {
            session = self::session();
        }
        let line = mutate(br#"{"y": [5.0125], "r": [5.5], "u": [4.75]}"#, &mut rng);
        let input = session.answer(&line).u;
        assert!((0.0..=10.0).contains(&input[0]), "{}", String::from_utf8_lossy(&line));
    }
}
