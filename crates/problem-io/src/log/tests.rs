use lqr_core::Rng;
use sysid::identification::{Options, identify};

use super::{DecimalMark, Log, LogOptions, LogWriter, SampledLogs};
use crate::Result;
use crate::mutation::mutate;

fn read_with(text: &[u8], columns: &[&str], mark: Option<DecimalMark>) -> Result<Vec<Vec<f64>>> {
    let columns: Vec<String> = columns.iter().map(ToString::to_string).collect();
    let (mut log, mut row, mut rows) =
        (Log::new(text, &columns, mark)?, vec![0.0; columns.len()], Vec::new());
    while log.read(&mut row)? {
        rows.push(row.clone());
    }
    Ok(rows)
}

fn read(text: &str, columns: &[&str]) -> Vec<Vec<f64>> {
    read_with(text.as_bytes(), columns, None).unwrap_or_else(|error| panic!("{text:?}: {error:#}"))
}

fn get_error(text: &str, columns: &[&str]) -> String {
    format!("{:#}", read_with(text.as_bytes(), columns, None).unwrap_err())
}

const VALUES: [[f64; 2]; 3] = [[1.0, 20.5], [0.0, -1234.25], [1.0, 0.125]];

/// Each holds `VALUES` in columns named `u` and `y`.
const NAMED: [&str; 20] = [
    "u,y\n1%,20.5 °C\n0%,-1234.25 °C\n1%,1.25e-1 °C\n",
    "u;y\n1;20,5m3/h\n0;-1.234,25m3/h\n1;0,125m3/h\n",
    "\"u\",\"y\"\n\"1\",1,20.5\n\"2\",0,-1234.25\n\"3\",1,0.125\n",
    "u,y\n1,20.5\n0,-1234.25\n1,0.125",
    "\u{feff}u,y\r\n1,20.5\r\n0,-1234.25\r\n1,.125\r\n",
    "u,y\r1,20.5\r0,-1234.25\r1,0.125\r",
    "u;y\n1;20,5\n0;-1234,25\n1;0,125\n",
    "sep=;\nu;y;\n1;20,5;\n0;−1.234,25;\n1;1,25E-1;\n;;\n",
    "u\ty\n1\t20,5\n0\t-1 234,25\n1\t0,125\n",
    "  u   y\n  1  20.5\n  0 \t-1234.25\n\n  1  1.25e-1 \n",
    "u y\n1 20,5\n0 -1234,25\n1 0,125\n",
    "# u y\n1 20.5\n# valve shut\n0 -1234.25\n1 0.125\n",
    "# u,y\n1,20.5\n0,-1234.25\n1,0.125\n",
    "Rig 4; morning, cold\nPeriod,0.5\n\nu,y\n%,°C\nTrue,20.5\nFALSE,-1234.25\ntrue,0.125\n",
    "\"u\", \"y\",\n\"1\",\"20.5\",\n\"0\",\"-1,234.25\",\n\"1\",\"0.125\",\n\n",
    "u,y\n1,\"20,5\"\n0,\"-1234,25\"\n1,\"0,125\"\n",
    "time,y,u\n2024-01-02 10:00:00,20.5,on\n2024-01-02 10:00:01,-1234.25,off\n2024-01-02 10:00:02,0.125,on\n",
    "u,y,note\n1,20.5,\"lid; open,\nthen shut\"\n0,-1234.25\n1,0.125,\n",
    ",u,y\n0,1,20.5\n1,0,-1234.25\n2,1,+0.125\n",
    "u | y\n1 | 20.5\n0 | -1234.25\n1 | 0.125\n",
];

#[test]
fn reads_common_export_formats() {
    for text in NAMED {
        assert_eq!(read(text, &["u", "y"]), VALUES, "{text:?}");
    }
    let utf16: Vec<u8> =
        format!("\u{feff}{}", NAMED[0]).encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read_with(&utf16, &["u", "y"], None).unwrap(), VALUES);
    let by_number = [
        "1,20.5\n0,-1234.25\n1,0.125\n",
        "   1.0e+00\t   2.05e+01\t\n   0\t  -1234.25\t\n   1\t 0.125\t\n",
        "A title with 2 numbers, or 3\nPeriod,0.5\nu,y\n1,20.5\n0,-1234.25\n1,0.125\n",
        "Rig 4\n1;20,5\n0;-1234,25\n1;0,125\n",
        "heater on  level (m)\n1 20.5\n0 -1234.25\n1 0.125\n",
    ];
    for text in by_number {
        assert_eq!(read(text, &["1", "2"]), VALUES, "{text:?}");
    }
}

#[test]
fn a_cell_without_a_number_is_a_gap_and_never_zero() {
    let text = "u,y\n1,\n2,3\n#N/A,4\nBad,NaN\n5\n6,inf\n7,8\n9,10\n11,12\n13,14\n15,16\n";
    let gaps: Vec<_> =
        read(text, &["u", "y"]).iter().map(|row| [row[0].is_nan(), row[1].is_nan()]).collect();
    assert_eq!(
        gaps[..7],
        [[0, 1], [0, 0], [1, 0], [1, 1], [0, 1], [0, 1], [0, 0]].map(|row| row.map(|gap| gap == 1))
    );
    assert!(read("u,y\n1,2\n,\n3,4\n", &["u", "y"])[1][0].is_nan());
    assert!(read("n/a,1\n2,3\n4,5\n", &["1", "2"])[0][0].is_nan());
    assert!(read("t,U,Y\n1,2,3\n2,4,5\nTotal,6,8\n", &["u", "y"])[2][1].is_nan());
    assert!(read("1\t\t3\n4\t5\t6\n7\t8\t9\n", &["2", "3"])[0][0].is_nan());
}

#[test]
fn what_is_ambiguous_is_refused_with_its_line_and_cause() {
    let cases = [
        ("u,y\r\n1,2\r\n\r\n3,4,5\r\n6,7\r\n8,9\r\n1,2\r\n", "line 4: 3 cells"),
        ("u y\n1 2\n3\n4 5\n6 7\n", "line 3: 1 cells"),
        ("u\ty\n1\t1,234\n2\t5,678\n", "line 2: column \"y\": the comma in \"1,234\""),
        ("u;y\n1;2,5\n2;3.5\n", "line 3: column \"y\": \"3.5\" has another decimal mark"),
        ("u,y\n1,2\n3,1e999\n", "line 3: column \"y\": 1e999 is beyond"),
        ("u,y,note\n1,2,\n3,4,\"open\n5,6,\n", "line 3: a quote is opened"),
        ("u,y\n1,5,2,5\n3,5,4,5\n", "the header has 2 names"),
        ("u,y,y\n1,2,3\n", "columns 2 and 3 are both named"),
        ("u,z\n1,2\n", "one of [\"u\", \"z\"]"),
        ("u\0,\0y\0", "not UTF-8"),
        ("", "found no rows"),
        ("u,y\n1,950 W\n2,1.2 kW\n", "line 3: column \"y\": \"1.2 kW\" has another unit"),
    ];
    for (text, message) in cases {
        let refusal = get_error(text, &["u", "y"]);
        assert!(refusal.contains(message), "{text:?}: {refusal}");
    }
    assert!(get_error("u,y\n1,2\n", &["u", "1"]).contains("chosen twice"));
    let decided = read_with(b"u\ty\n1\t1,234\n", &["u", "y"], Some(DecimalMark::Point));
    assert_eq!(decided.unwrap(), [[1.0, 1234.0]]);
}

#[test]
fn an_endless_row_is_refused() {
    let source = std::io::Read::chain(&b"u,y\n1,2\n3,4\n"[..], std::io::repeat(b'7'));
    let mut log = Log::new(source, &["u".to_owned(), "y".to_owned()], None).unwrap();
    let error = (0..3).find_map(|_| log.read(&mut [0.0; 2]).err()).unwrap();
    assert!(format!("{error:#}").contains("line 4: a row is longer than"), "{error:#}");
}

#[test]
fn written_logs_read_back_exactly_and_their_names_stay_text() {
    let (names, mut bytes) = (["=SUM(A1)", "flow; \"in\", l/s"], Vec::new());
    let mut writer = LogWriter::new(&mut bytes);
    writer.write_header(&names.map(String::from)).unwrap();
    writer.write_row([0.1 + 0.2, 1e-300].into_iter()).unwrap();
    writer.flush().unwrap();
    drop(writer);
    assert!(bytes.starts_with(b"'=SUM"));
    assert_eq!(read_with(&bytes, &names, None).unwrap(), [[0.1 + 0.2, 1e-300]]);
}

#[test]
fn mutated_logs_are_read_or_refused() {
    let (mut rng, mut fitted) = (Rng::new(1), 0);
    for round in 0..crate::mutation::read_round_count(3000) {
        let (head, rows) =
            NAMED[round % NAMED.len()].split_at(NAMED[round % NAMED.len()].find("20").unwrap());
        let body = head.rsplit(['\n', '\r']).next().unwrap().to_owned() + rows + "\n";
        let text = mutate(format!("{head}{rows}\n{body}{body}").as_bytes(), &mut rng);
        let columns = [["u", "y"], ["1", "2"]][round % 2].map(String::from);
        let [inputs, outputs] = columns.map(|column| vec![column]);
        let logs = SampledLogs::read(
            [Ok((String::new(), &text[..]))],
            &LogOptions { inputs, outputs, ..LogOptions::default() },
        );
        let options = Options { lags: Some(1), ..Options::default() };
        fitted += usize::from(logs.is_ok_and(|logs| identify(&logs, &options).is_ok()));
    }
    assert!(fitted > 300, "only {fitted} reached the fit");
}
