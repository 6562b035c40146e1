// Written by fit_polynomials.py. Coefficients go from the constant term up.

#pragma once

#include <array>
#include <cstdint>

// NOLINTBEGIN(modernize-use-std-numbers): these only lie near such constants.
namespace tw::emit::tables {

/// The n of `erf`.
inline constexpr int erfRoot = 4;

namespace f32 {
/// ln 2 as a sum. The first part times an exponent is exact.
inline constexpr std::array ln2{0x1.62e4000000000p-1, 0x1.7f7d1c0000000p-20};
/// erf rounds to 1 from here on.
inline constexpr double erfLimit = 4.0;
/// erf x = 1 - (1 - (x + x p(x)) / n)^n, with a relative error of 2.1e-08.
inline constexpr std::array erf{
    0x1.06eba40000000p-3,  0x1.e8ed080000000p-2,  -0x1.fadaa20000000p-5,  -0x1.30c1d60000000p-4,
    0x1.3269400000000p-8,  0x1.06506e0000000p-7,  -0x1.facfd80000000p-11, -0x1.0104320000000p-11,
    0x1.21f81e0000000p-13, -0x1.61a8460000000p-17};
/// exp r = 1 + r p(r), with a relative error of 9.2e-08.
inline constexpr std::array exp{0x1.fffff60000000p-1, 0x1.fffdc20000000p-2, 0x1.555a700000000p-3,
                                0x1.573b4a0000000p-5, 0x1.0fa7800000000p-7};
/// exp r - 1 = r + r^2 p(r), with a relative error of 1.3e-08.
inline constexpr std::array expm1{0x1.fffffe0000000p-2, 0x1.5554b00000000p-3, 0x1.5556740000000p-5,
                                  0x1.1227f60000000p-7, 0x1.6bebf00000000p-10};
/// 2 atanh s = 2 s + s^3 p(s^2), with a relative error of 8.1e-10.
inline constexpr std::array log{0x1.55557a0000000p-1, 0x1.995eba0000000p-2, 0x1.31e2f00000000p-2};
/// sin r = r + r^3 p(r^2), with a relative error of 3.8e-09.
inline constexpr std::array sin{-0x1.5555460000000p-3, 0x1.1107300000000p-7,
                                -0x1.9940620000000p-13};
/// cos r = 1 + r^2 p(r^2), with a relative error of 6.4e-11.
inline constexpr std::array cos{-0x1.0000000000000p-1, 0x1.55553c0000000p-5, -0x1.6c07e20000000p-10,
                                0x1.9912fe0000000p-16};
/// atan r = r + r^3 p(r^2), with a relative error of 2.1e-08.
inline constexpr std::array atan{-0x1.5554520000000p-2, 0x1.99241c0000000p-3, -0x1.1c2fa00000000p-3,
                                 0x1.49ae380000000p-4};
} // namespace f32

namespace f64 {
/// ln 2 as a sum. The first part times an exponent is exact.
inline constexpr std::array ln2{0x1.62e42fefa3800p-1, 0x1.ef35793c76730p-45};
/// erf rounds to 1 from here on.
inline constexpr double erfLimit = 6.0;
/// erf x = 1 - (1 - (x + x p(x)) / n)^n, with a relative error of 1.5e-18.
inline constexpr std::array erf{
    0x1.06eba8214db69p-3,   0x1.e8ec8a4aeacb6p-2,   -0x1.faaa98f059d87p-5,  -0x1.312cfb30536d3p-4,
    0x1.4057e718097cfp-8,   0x1.fe31ff2268f9ap-8,   -0x1.c691e8df905c0p-11, -0x1.fe6b6717da3a6p-12,
    0x1.ee1492eb5f0e3p-14,  -0x1.2ca0a3f20b9d7p-19, -0x1.178b007604f5ep-18, 0x1.9d7a32ef42922p-19,
    -0x1.1eb0250a9bdf2p-20, -0x1.8d6209d94dca1p-23, 0x1.97a7f1a83553cp-22,  -0x1.da75f97425516p-23,
    0x1.71aba755f780ep-24,  -0x1.b832c6ac2b4ddp-26, 0x1.9fde5d0ae0edfp-28,  -0x1.39daa87719ad1p-30,
    0x1.778a3edec4fa8p-33,  -0x1.5d3368591373fp-36, 0x1.e5fd46e9be4cbp-40,  -0x1.d527e63b3b2c5p-44,
    0x1.000e06a38ac18p-48,  -0x1.c0cf181d9e945p-60, -0x1.75daf7df38a78p-58, 0x1.58199b94ed97ap-63};
/// exp r = 1 + r p(r), with a relative error of 3.4e-18.
inline constexpr std::array exp{0x1.0000000000000p+0,  0x1.000000000000bp-1,  0x1.55555555554b2p-3,
                                0x1.55555555500e0p-5,  0x1.111111112fc18p-7,  0x1.6c16c185834c1p-10,
                                0x1.a01a0110f4cf1p-13, 0x1.a01996ead8ff3p-16, 0x1.71df49d46c701p-19,
                                0x1.28b00305ace1bp-22, 0x1.ad59035288e28p-26};
/// exp r - 1 = r + r^2 p(r), with a relative error of 1.8e-17.
inline constexpr std::array expm1{
    0x1.0000000000005p-1,  0x1.5555555555539p-3,  0x1.555555555225bp-5,  0x1.111111111908ap-7,
    0x1.6c16c17ef5808p-10, 0x1.a01a0174dd199p-13, 0x1.a019a71c757bbp-16, 0x1.71de884546e8fp-19,
    0x1.28a236bafea09p-22, 0x1.ae6bba816bfe9p-26};
/// 2 atanh s = 2 s + s^3 p(s^2), with a relative error of 1.2e-18.
inline constexpr std::array log{0x1.5555555555592p-1, 0x1.999999997fdb8p-2, 0x1.24924941f11c1p-2,
                                0x1.c71c520963795p-3, 0x1.74663ee7307e3p-3, 0x1.39a1bad6c43b6p-3,
                                0x1.2f0562488a6c8p-3};
/// sin r = r + r^3 p(r^2), with a relative error of 3.7e-18.
inline constexpr std::array sin{-0x1.5555555555548p-3,  0x1.111111110f78fp-7,
                                -0x1.a01a019bf576dp-13, 0x1.71de356039737p-19,
                                -0x1.ae5e546def244p-26, 0x1.5d8dfcf01f228p-33};
/// cos r = 1 + r^2 p(r^2), with a relative error of 3.9e-20.
inline constexpr std::array cos{
    -0x1.0000000000000p-1,  0x1.5555555555539p-5,  -0x1.6c16c16c13b28p-10, 0x1.a01a019b2346ap-16,
    -0x1.27e4f724c356ap-22, 0x1.1ee9687f9d58ep-29, -0x1.8f732279cc69fp-37};
/// atan r = r + r^3 p(r^2), with a relative error of 1.3e-18.
inline constexpr std::array atan{
    -0x1.555555555553cp-2, 0x1.9999999995697p-3, -0x1.24924922a24b2p-3, 0x1.c71c70e1cc374p-4,
    -0x1.745cf8627ad80p-4, 0x1.3b1110a380d7cp-4, -0x1.10eb57b86b82bp-4, 0x1.df09c7fe2307ep-5,
    -0x1.9cb9c401aa464p-5, 0x1.3795cfe7ea09dp-5, -0x1.24dda483891bap-6};
} // namespace f64

/// 2 atanh s = 2 s + 2/3 s^3 + s^5 p(s^2), with a relative error of 7.2e-23.
inline constexpr std::array longLog{
    0x1.9999999999996p-2, 0x1.2492492493034p-2, 0x1.c71c71c580890p-3, 0x1.745d183242fdfp-3,
    0x1.3b1362ba49c3bp-3, 0x1.1120b4fc1567ep-3, 0x1.de338b3fa0a38p-4, 0x1.eb10417389757p-4};
/// erf x = 1 - 2^(x p(x)) from 0 up, with a relative error of 5.3e-05.
inline constexpr std::array coarseErf{-0x1.a0b8e00000000p+0, -0x1.d6d7e80000000p-1,
                                      -0x1.2b28880000000p-3, 0x1.c4f2d00000000p-6,
                                      -0x1.46415e0000000p-9};
/// 2/3 as a sum.
inline constexpr std::array twoThirds{0x1.5555555555555p-1, 0x1.5555555555555p-55};
/// pi / 2 as a sum. All but the last part have 33 bits.
inline constexpr std::array halfPi{0x1.921fb54400000p+0, 0x1.0b4611a600000p-34,
                                   0x1.3198a2e000000p-69, 0x1.b839a252049c1p-104};
/// The binary digits of 1 / (2 pi), highest first, of which this many precede the point.
inline constexpr int turnIntegerBits = 64;
inline constexpr std::array<uint32_t, 40> turnsPerRadian{
    0x00000000, 0x00000000, 0x28be60db, 0x9391054a, 0x7f09d5f4, 0x7d4d3770, 0x36d8a566, 0x4f10e410,
    0x7f9458ea, 0xf7aef158, 0x6dc91b8e, 0x909374b8, 0x01924bba, 0x82746487, 0x3f877ac7, 0x2c4a69cf,
    0xba208d7d, 0x4baed121, 0x3a671c09, 0xad17df90, 0x4e64758e, 0x60d4ce7d, 0x272117e2, 0xef7e4a0e,
    0xc7fe25ff, 0xf7816603, 0xfbcbc462, 0xd6829b47, 0xdb4d9fb3, 0xc9f2c26d, 0xd3d18fd9, 0xa797fa8b,
    0x5d49eeb1, 0xfaf97c5e, 0xcf41ce7d, 0xe294a4ba, 0x9afed7ec, 0x47e35742, 0x1580cc11, 0xbf1edaea};

} // namespace tw::emit::tables
// NOLINTEND(modernize-use-std-numbers)
