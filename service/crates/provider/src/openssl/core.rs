//! What OpenSSL tells a provider as it is loaded: see provider-base(7).

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    mem, ptr,
};

use super::{
    abi::{Dispatch, Param},
    numbers::{
        OSSL_FUNC_CORE_GET_PARAMS, OSSL_FUNC_PROVIDER_DEREGISTER_CHILD_CB, OSSL_FUNC_PROVIDER_NAME,
        OSSL_FUNC_PROVIDER_REGISTER_CHILD_CB,
    },
};

type Handle = *const c_void;
type GetParams = unsafe extern "C" fn(Handle, *mut Param) -> c_int;
type Name = unsafe extern "C" fn(Handle) -> *const c_char;
type Visit = unsafe extern "C" fn(*const c_void, &mut Search) -> c_int;
type Register = unsafe extern "C" fn(Handle, Visit, Visit, Visit, &mut Search) -> c_int;
type Deregister = unsafe extern "C" fn(Handle);

pub(super) struct Core {
    handle: Handle,
    functions: *const Dispatch,
}

#[repr(C)]
struct Search {
    name: Name,
    is_found: bool,
}

impl Core {
    /// # Safety
    /// The arguments are those that OpenSSL gives a provider's entry point, which has not returned.
    pub(super) unsafe fn new(handle: Handle, functions: *const Dispatch) -> Self {
        Self { handle, functions }
    }

    /// The address of one of OpenSSL's functions.
    pub(super) fn function(&self, number: c_int) -> Option<*const c_void> {
        // SAFETY: the list ends with number zero.
        let offered = (0..).map(|place| unsafe { &*self.functions.add(place) });
        let found = offered
            .take_while(|it| it.id != 0)
            .find(|it| it.id == number);
        found.map(|it| it.function)
    }

    /// A value in our section of the configuration, or one of OpenSSL's own.
    pub(super) fn setting(&self, name: &'static CStr) -> Option<String> {
        let mut value: *const c_char = ptr::null();
        // SAFETY: a function's number tells its type. The list is valid, and OpenSSL answers with a
        // string of its own or not at all.
        unsafe {
            let get: GetParams = mem::transmute(self.function(OSSL_FUNC_CORE_GET_PARAMS)?);
            get(
                self.handle,
                [Param::pointer(name, &mut value), Param::END].as_mut_ptr(),
            );
            (!value.is_null()).then(|| CStr::from_ptr(value).to_string_lossy().into_owned())
        }
    }

    /// Whether OpenSSL has ML-KEM of its own, from a provider that was loaded before this one. Of
    /// two that fit equally well it takes the first, so only then do keys in files stay with it.
    pub(super) fn has_own_mlkem(&self) -> bool {
        let version = self.setting(c"openssl-version").unwrap_or_default();
        let mut numbers = version.split('.').map_while(|it| it.parse::<u32>().ok());
        (numbers.next(), numbers.next()) >= (Some(3), Some(5))
            && self.follows_default() == Some(true)
    }

    fn follows_default(&self) -> Option<bool> {
        unsafe extern "C" fn look(provider: Handle, search: &mut Search) -> c_int {
            // SAFETY: OpenSSL gives a provider, and each has a name.
            let name = unsafe { CStr::from_ptr((search.name)(provider)) };
            search.is_found |= [c"default", c"fips"].contains(&name);
            1
        }
        extern "C" fn ignore(_: *const c_void, _: &mut Search) -> c_int {
            1
        }
        // SAFETY: a function's number tells its type. To register visits the active providers at
        // once, and none is visited after we deregister.
        unsafe {
            let register: Register =
                mem::transmute(self.function(OSSL_FUNC_PROVIDER_REGISTER_CHILD_CB)?);
            let deregister: Deregister =
                mem::transmute(self.function(OSSL_FUNC_PROVIDER_DEREGISTER_CHILD_CB)?);
            let name: Name = mem::transmute(self.function(OSSL_FUNC_PROVIDER_NAME)?);
            let mut search = Search {
                name,
                is_found: false,
            };
            register(self.handle, look, ignore, ignore, &mut search);
            deregister(self.handle);
            Some(search.is_found)
        }
    }
}
