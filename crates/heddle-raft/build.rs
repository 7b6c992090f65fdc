fn main() -> Result<(), Box<dyn std::error::Error>> {
    const PROTO: &str = "../../proto/heddle/peer/v1/peer.proto";
    println!("cargo::rerun-if-changed={PROTO}");
    let descriptors = protox::compile([PROTO], ["../../proto"])?;
    tonic_prost_build::configure().bytes(".").compile_fds(descriptors)?;
    Ok(())
}
