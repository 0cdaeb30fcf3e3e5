use prost::{
    DecodeError, Message,
    bytes::{Buf, BufMut},
    encoding::{DecodeContext, WireType, message, skip_field},
};

const OPERATIONS_FIELD: u32 = 1;

/// A request whose one field is a list of operations, decoded in bounded memory.
///
/// An empty operation takes two bytes on the wire and over a hundred in memory, so the generated
/// decoder would turn a request of legal size into a gigabyte before anyone could count its items.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Batch<Operation> {
    /// The first [`Self::MAX_DECODED`] operations.
    pub operations: Vec<Operation>,
    /// How many more the request held.
    pub skipped: usize,
}

impl<Operation> Batch<Operation> {
    /// The most operations that decoding keeps.
    pub const MAX_DECODED: usize = 65_536;

    /// How many operations the request held.
    pub fn count(&self) -> usize {
        self.operations.len() + self.skipped
    }
}

impl<Operation> From<Vec<Operation>> for Batch<Operation> {
    fn from(operations: Vec<Operation>) -> Self {
        Self {
            operations,
            skipped: 0,
        }
    }
}

impl<Operation: Message + Default> Message for Batch<Operation> {
    fn encode_raw(&self, buf: &mut impl BufMut) {
        message::encode_repeated(OPERATIONS_FIELD, &self.operations, buf);
    }

    fn merge_field(
        &mut self,
        field: u32,
        wire_type: WireType,
        buf: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        if field == OPERATIONS_FIELD {
            if self.operations.len() < Self::MAX_DECODED {
                return message::merge_repeated(wire_type, &mut self.operations, buf, context);
            }
            self.skipped += 1;
        }
        skip_field(wire_type, field, buf, context)
    }

    fn encoded_len(&self) -> usize {
        message::encoded_len_repeated(OPERATIONS_FIELD, &self.operations)
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::{
        BatchRequest, DecapsulateRequest, Operation, decapsulate_request::Key, operation::Request,
    };

    #[test]
    fn operations_past_the_cap_are_counted_but_not_kept() {
        let wire = [0x0A, 0x00].repeat(BatchRequest::MAX_DECODED + 5);
        let request = BatchRequest::decode(wire.as_slice()).unwrap();
        assert_eq!(request.operations.len(), BatchRequest::MAX_DECODED);
        assert_eq!(request.skipped, 5);
    }

    #[test]
    fn a_request_round_trips_and_prints_no_key() {
        let decap = DecapsulateRequest {
            key: Some(Key::PrivateKey(vec![171; 64])),
            ..Default::default()
        };
        let request = BatchRequest::from(vec![Operation {
            id: 7,
            request: Some(Request::Decapsulate(decap)),
            timeout: None,
        }]);
        assert_eq!(
            BatchRequest::decode(request.encode_to_vec().as_slice()).unwrap(),
            request
        );
        assert!(!format!("{request:?}").contains("171"));
    }
}
