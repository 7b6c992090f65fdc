#![no_main]

use heddle_ipc::Credentials;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(credentials) = Credentials::decode(input) {
        assert_eq!(Credentials::decode(&credentials.encode()), Ok(credentials));
    }
});
