//! The API's descriptors, for reflection, REST and its documents.

use kempool_proto::v1;
use prost::Message;
use prost_types::FileDescriptorSet;

pub(crate) const VALID: &str = "the descriptors were compiled with this program";

/// The API's files and all that they import, as an encoded `FileDescriptorSet` with comments.
pub fn descriptors() -> Vec<u8> {
    let mut errors = error_descriptors();
    // The API's own set has protobuf's well-known files already.
    errors.file.retain(|file| file.package() == "google.rpc");
    [v1::FILE_DESCRIPTOR_SET, &errors.encode_to_vec()].concat()
}

/// `google.rpc`'s files, under the paths by which others import them; tonic-types drops the folder.
pub(crate) fn error_descriptors() -> FileDescriptorSet {
    let mut set = FileDescriptorSet::decode(tonic_types::pb::FILE_DESCRIPTOR_SET).expect(VALID);
    for file in (set.file.iter_mut()).filter(|file| file.package() == "google.rpc") {
        let name = file.name().trim_start_matches("google/rpc/").to_owned();
        // As in `proto/`, so that a client which follows imports can decode an item's error.
        if name == "status.proto" {
            (file.dependency).push("google/rpc/error_details.proto".into());
        }
        file.name = Some(format!("google/rpc/{name}"));
    }
    set
}
